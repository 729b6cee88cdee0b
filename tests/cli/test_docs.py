"""The manual's commands run, its links lead somewhere, and it names every option."""

import re

import pytest
from reservations import await_state, queue, submit
from sandbox import FAKES, FULL_LOAD, ROOT, wait_until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a scheduler, a container runtime, a build or a terminal, so only their options are checked.
ELSEWHERE = re.compile(
    r"\b(srun|sbatch|hq|apptainer|docker|module|cmake|cc|tar|snakemake|apt|git|spack|rattler-build|install)\b"
    r"|scripts/|--all-nodes|--job|#PBS|#BSUB|cd gpuseat|> load.csv|gpuseat top *(#|$)"
)
SOME_ID = "1a2b3c4d"
# Stands for every program of the manual's, with each one's line of figures.
PROGRAM = """#!/bin/sh
sleep 0.3; echo 'Performance: 100.0 0.2'; echo seconds=1.5
"""


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_commands(box, page):
    box.use_driver(4)
    box.set_load(*[FULL_LOAD] * 4)
    for name in ["app", "gmx", "pmemd", *(f"build/bin/{name}" for name in ("whereami", "nbody", "poisson"))]:
        box.write(name, PROGRAM)
        (box.path / name).chmod(0o755)
    for name in ("tasks", "tasks.txt", "topol.tpr", "runs/a/in"):
        box.write(name, "./app\n")
    box.write("runs.csv", "model,gpu-mem\nsmall,4G\n")
    box.write(".config/gpuseat/profiles/md.toml", (ROOT / "tests/samples/profile-v1.toml").read_text())
    (box.path / "examples").symlink_to(ROOT / "examples")
    box.write("mpirun", '#!/bin/sh\nexec mpirun.mpich "$@"\n')
    (box.path / "mpirun").chmod(0o755)
    box.env |= {"PATH": f"{box.path}:{box.env['PATH']}", "GPUSEAT_PROBE_DIR": str(FAKES)}

    known = box.commands()
    for block in blocks(page):
        lines = block.replace("\\\n", "").splitlines()
        for words in re.findall(
            r"gpuseat (?!via-pbs)([a-z][^#\n]*?)(?: -- |#|$)", "\n".join(lines), re.MULTILINE
        ):
            command = max((name for name in known if f"{words} ".startswith(f"{name} ")), key=len)
            assert set(re.findall(r"(?<!\S)--[\w-]+", words)) <= {*box.options(command)}, words
        script = (
            "" if block.startswith("#!") else "\n".join(line for line in lines if not ELSEWHERE.search(line))
        )
        job = submit(box, "--time-limit=1h", "--", "sleep", 600) if SOME_ID in script else None
        if job:
            await_state(box, job, "running")
            script = script.replace(SOME_ID, job)
        result = box.call(["bash", "-ex", "-c", script])
        assert result.returncode == 0, result.stderr
        assert not re.search("warning: .*(take turns|reserved)", result.stderr)
        if job:
            box.gpuseat("queue", "cancel", job)
        # Each example begins on a free machine, and a submitted job outlasts its command.
        assert wait_until(lambda: not any(map(queue(box).get, ["holders", "waiters"]))), queue(box)


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ], (page, anchor)


def test_every_option_is_in_the_manual(box):
    manual = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"--[\w-]+", manual))
    assert {option for command in box.commands() for option in box.options(command)} - named == set()
