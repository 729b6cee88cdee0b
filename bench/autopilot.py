#!/usr/bin/env python3
"""On a real GPU: a batch that is given no number of tasks, beside the best setting by hand.

A sweep of steady rates finds that setting. It and the autopilot then each run a whole batch, with its start
and its tail. Under `taskset`, all of it runs on fewer cores.
"""

import argparse
import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import (
    GPUSEAT,
    LOADS,
    NBODY,
    ROOT,
    Env,
    gpu_name,
    meeting,
    output,
    own_runtime,
    seconds_of,
    total_rate,
    wait_until,
)

COUNTS = [2, 3, 4, 6, 8, 10, 12, 16, 24, 32]
SHARES = [100, 50, 25, 13]
SWEEP_SECONDS = 1
PROGRAMS = {
    "nbody": [NBODY],
    "large-nbody": [NBODY, "--bodies", "65536"],
    **{kind: [LOADS, "--kind", kind] for kind in ["jacobi", "memory", "fp64", "fp16"]},
    "dhfr": [sys.executable, f"{ROOT}/examples/openmm_dhfr.py"],
    "gromacs": ["gmx", "mdrun", "-ntmpi", "1", "-notunepme", "-noconfout", "-s"],
}
DHFR_STEPS_A_SECOND = 1e6 / 4 / 86400  # for each ns/day

Setting = tuple[int, int]  # processes, share


def launch(setting: Setting) -> list[str]:
    return [GPUSEAT, "run", f"-n{setting[0]}", "--mps=on", f"--share={setting[1]}", "--"]


class Program:
    """One of the examples, whose copies wait for each other and then time themselves."""

    def __init__(self, command: list[str], env: Env) -> None:
        self.command, self.env = command, env

    def task(self, steps: int) -> str:
        return shlex.join([*self.command, "--steps", str(steps)])

    def steady_rate(self, setting: Setting) -> float:
        with meeting(setting[0]) as together:
            command = [*launch(setting), *self.command, "--seconds", SWEEP_SECONDS]
            text = output(command, {**self.env, **together})
        return total_rate(text) * (DHFR_STEPS_A_SECOND if "dhfr: " in text else 1)


class Gromacs(Program):
    """Its copies begin one after another, so their own figures would add up to far too much."""

    def task(self, steps: int) -> str:
        return f'cd "$(mktemp -d)" && exec {shlex.join(self.command)} -nsteps {steps}'

    def steady_rate(self, setting: Setting) -> float:
        with tempfile.TemporaryDirectory() as directory:

            def steps() -> list[int]:
                texts = [log.read_text() for log in Path(directory).glob("*/progress")]
                return [max(map(int, re.findall(r"step (\d+)", text)), default=0) for text in texts]

            command = [*launch(setting), "sh", "-c", f"{self.task(-1)} -v -stepout 10 2>progress"]
            with subprocess.Popen(command, env={**os.environ, **self.env, "TMPDIR": directory}) as copies:
                try:
                    if not wait_until(lambda: sum(map(bool, steps())) == setting[0], 120):
                        raise SystemExit(f"not all copies began: {shlex.join(command)}")
                    time.sleep(SWEEP_SECONDS / 2)
                    began, before = time.monotonic(), sum(steps())
                    time.sleep(SWEEP_SECONDS)
                    return (sum(steps()) - before) / (time.monotonic() - began)
                finally:
                    copies.terminate()


def sweep(program: Program, shares: list[int]) -> dict[Setting, float]:
    rates = {}
    for share, count in [(100, 1), *itertools.product(shares, COUNTS)]:
        # Shares that add up to less than the card leave some of it idle.
        if count * share >= 100:
            rates[count, share] = program.steady_rate((count, share))
            print(f"{count}@{share}={rates[count, share]:.0f}", end=" ", flush=True)
    print()
    return rates


def batch_rate(program: Program, tasks: int, steps: int, flags: list[str], journals: Path | None) -> float:
    with tempfile.TemporaryDirectory() as directory:
        file, state = Path(directory, "tasks"), Path(directory, "state")
        file.write_text(f"{program.task(steps)}\n" * tasks)
        batch = [GPUSEAT, "batch", "--journal", state]
        seconds = seconds_of([*batch, *flags, file], {**program.env, "TMPDIR": directory})
        journal = (state / "journal").read_text()
    if journals:
        with journals.open("a") as kept:
            kept.write(f"\n{program.task(steps)}: {' '.join(flags)}\n{journal}")
    choice = re.findall(r"^sharing \S+ (.*)", journal, re.MULTILINE)[-1:]
    print(f"{' '.join(['batch', *flags])}: {seconds:.1f} s.", *choice, flush=True)
    return tasks * steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("input", nargs="?", type=Path, help="DHFR's structure, or a .tpr file for GROMACS")
    parser.add_argument(
        "--only", choices=["default", "share"], help="the default batch, or that with --share auto"
    )
    parser.add_argument("--tasks", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=60, help="of GPU work in a batch, at the best rate")
    parser.add_argument("--journals", type=Path, metavar="FILE", help="add each batch's journal to this")
    options = parser.parse_args()
    if (options.input is None) == (options.program in ["dhfr", "gromacs"]):
        parser.error("dhfr and gromacs need an input, and the others take none")
    command = PROGRAMS[options.program] + ([str(options.input.resolve())] if options.input else [])
    print(f"{gpu_name()}, {len(os.sched_getaffinity(0))} cores: {options.program}, steps/s")
    with own_runtime() as env:
        program = (Gromacs if options.program == "gromacs" else Program)(command, env)
        rates = sweep(program, [100] if options.only == "default" else SHARES)
        by_hand: dict[Setting, float] = {}
        for way in [options.only] if options.only else ["default", "share"]:
            best = max((one for one in rates if way == "share" or one[1] == 100), key=rates.__getitem__)
            steps = max(round(rates[best] * options.seconds / options.tasks), 1)
            if best not in by_hand:
                flags = [f"--per-gpu={best[0]}", f"--share={best[1]}"]
                by_hand[best] = batch_rate(program, options.tasks, steps, flags, options.journals)
            flags = ["--share=auto"] if way == "share" else []
            found = batch_rate(program, options.tasks, steps, flags, options.journals)
            print(f"{found / by_hand[best]:.3f} x by hand, {found / rates[1, 100]:.2f} x one process")


if __name__ == "__main__":
    main()
