#!/usr/bin/env python3
"""On a real GPU: a batch that is given no number of tasks, beside the best setting by hand.

A sweep of steady rates finds that setting. It and the autopilot then each run a whole batch, with its start
and its tail. Under `taskset`, all of it runs on fewer cores.
"""

import argparse
import itertools
import re
import shlex
import sys
import tempfile
from pathlib import Path

from common import GPUSEAT, LOADS, NBODY, ROOT, Env, gpu_name, meeting, output, own_runtime, seconds_of

COUNTS = [1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 32]
FIGURE = re.compile(r"(?:steps_per_second=|dhfr: |Performance: +)([\d.]+)")
PROGRAMS = {
    "nbody": f"{NBODY} --steps {{steps}}",
    "large-nbody": f"{NBODY} --bodies 65536 --steps {{steps}}",
    **{kind: f"{LOADS} --kind {kind} --steps {{steps}}" for kind in ["jacobi", "memory", "fp64", "fp16"]},
    "dhfr": f"{sys.executable} {ROOT}/examples/openmm_dhfr.py {{input}} --steps {{steps}}",
    "gromacs": 'cd "$(mktemp -d)" && gmx mdrun -s {input} -nsteps {steps} -resethway -notunepme 2>&1',
}
# Steps a second for each unit of a program's own figure, which for these two is ns/day at 4 and 2 fs.
STEPS_PER_UNIT = {"dhfr": 1e6 / 4 / 86400, "gromacs": 1e6 / 2 / 86400}


class Comparison:
    def __init__(self, name: str, input_file: str, env: Env) -> None:
        self.name, self.input_file, self.env = name, input_file, env

    def task(self, steps: float) -> str:
        return PROGRAMS[self.name].format(steps=max(round(steps), 1), input=shlex.quote(self.input_file))

    def steady_rate(self, count: int, share: int, steps: float) -> float:
        flags = ["-n", count, "--mps=on", f"--share={share}"]
        with meeting(count) as together:
            text = output(
                [GPUSEAT, "run", *flags, "--", "sh", "-c", self.task(steps)], {**self.env, **together}
            )
        return sum(map(float, FIGURE.findall(text))) * STEPS_PER_UNIT.get(self.name, 1)

    def sweep(self, shares: list[int]) -> dict[tuple[int, int], float]:
        rates = {(1, 100): self.steady_rate(1, 100, self.steady_rate(1, 100, 500))}
        for share, count in itertools.product(shares, COUNTS[1:]):
            # Shares that add up to less than the card leave some of it idle.
            if count * share >= 100:
                rates[count, share] = self.steady_rate(count, share, max(rates.values()) / count)
                print(f"{count}@{share}={rates[count, share]:.0f}", end=" ", flush=True)
        return rates

    def batch_rate(self, tasks: int, steps: float, flags: list[str]) -> float:
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "tasks")
            file.write_text(f"{self.task(steps)}\n" * tasks)
            seconds = seconds_of([GPUSEAT, "batch", *flags, file], self.env)
            said = output([GPUSEAT, "batch", "--status", file], self.env).splitlines()[1:-1]
        print(f"\nbatch {' '.join(flags)}: {seconds:.1f} s", *said, flush=True)
        return tasks * max(round(steps), 1) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("input", nargs="?", default="", help="DHFR's structure, or a .tpr file for GROMACS")
    parser.add_argument(
        "--share", action="store_true", help="with --share auto, and the verified shares by hand"
    )
    parser.add_argument("--tasks", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=60, help="of GPU work in a batch, at the best rate")
    options = parser.parse_args()
    print(f"{gpu_name()}: {options.program}, steps/s")
    with own_runtime() as env:
        comparison = Comparison(options.program, str(Path(options.input).resolve()), env)
        rates = comparison.sweep([100, 50, 25, 13] if options.share else [100])
        count, share = max(rates, key=rates.__getitem__)
        steps = rates[count, share] * options.seconds / options.tasks
        by_hand = comparison.batch_rate(options.tasks, steps, [f"--per-gpu={count}", f"--share={share}"])
        found = comparison.batch_rate(options.tasks, steps, ["--share=auto"] if options.share else [])
    print(f"{found:.0f}: {found / by_hand:.3f} x by hand, {found / rates[1, 100]:.2f} x one process")


if __name__ == "__main__":
    main()
