"""The manual's commands, and the files that they take for granted."""

import re

from sandbox import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Stands for every program of the manual's, with each one's line of figures.
PROGRAM = """#!/bin/sh
sleep 0.3; echo 'Performance: 100.0 0.2'; echo seconds=1.5
"""
NAMES = "app gmx pmemd.cuda lmp relion_refine_mpi python torchrun accelerate ray nbody apptainer docker"


def examples(page):
    """Its blocks of shell, and the lines to copy in its tables."""
    text = page.read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return blocks + re.findall(r"\| `((?:(?:mpirun|srun|torchrun) [^`]*)?gpuseat [a-z][^`]*)`", text)


def furnish(box):
    for name in NAMES.split():
        box.write(name, PROGRAM)
        (box.path / name).chmod(0o755)
    for name in ("tasks", "tasks.txt", "topol.tpr", "runs/a/in"):
        box.write(name, "./app\n")
    (box.path / "examples").symlink_to(ROOT / "examples")
    box.env["PATH"] = f"{box.path}:{box.env['PATH']}"
