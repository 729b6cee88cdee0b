"""The programs that the autopilot and `tune` are judged on, and the sweep that finds their best setting."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from common import GPUSEAT, LOADS, NBODY, ROOT, Env, meeting, output, total_rate, wait_until, warm_mps

COMMANDS = {
    "nbody": [NBODY],
    "large-nbody": [NBODY, "--bodies", "65536"],
    **{kind: [LOADS, "--kind", kind] for kind in ["jacobi", "memory", "fp64", "fp16"]},
    "dhfr": [sys.executable, f"{ROOT}/examples/openmm_dhfr.py"],
    "gromacs": ["gmx", "mdrun", "-ntmpi", "1", "-notunepme", "-noconfout", "-s"],
}
# By share. Shares that add up to less than the card leave some idle, and past eight cards limit nothing.
COUNTS = {
    100: [1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 32],
    50: [2, 3, 4, 8, 16],
    25: [4, 8, 16, 24, 32],
    13: [8, 16, 24, 32],
}
DHFR_STEPS_A_SECOND = 1e6 / 4 / 86400  # for each ns/day


class Setting(NamedTuple):
    copies: int
    share: int = 100
    sync: str = "auto"
    connections: int | None = None
    mps: bool = True  # for more than one copy

    @staticmethod
    def parse(text: str) -> "Setting":
        copies, share = text.split("@")
        return Setting(int(copies), int(share))

    @staticmethod
    def of_tune(best: Mapping[str, Any]) -> "Setting":
        mps = best["mps"] or best["per_gpu"] == 1
        return Setting(
            best["per_gpu"], best["share"] or 100, best["sync"] or "auto", best["connections"], mps
        )

    def unusual_flags(self) -> list[str]:
        sync = [f"--sync={self.sync}"] if self.sync != "auto" else []
        return sync + ([f"--connections={self.connections}"] if self.connections else [])

    def __str__(self) -> str:
        return " ".join([f"{self.copies}@{self.share}", *self.unusual_flags()]) + (
            "" if self.mps else " --mps=off"
        )

    def launch(self) -> list[str]:
        mps = "on" if self.mps and self.copies > 1 else "off"
        share = [f"--share={self.share}"] if self.share < 100 else []
        return [GPUSEAT, "run", f"-n{self.copies}", f"--mps={mps}", *share, *self.unusual_flags(), "--"]

    def run(self, command: Sequence[object], env: Env) -> str:
        """The output of copies that start their clocks together."""
        with meeting(self.copies) as together:
            return output([*self.launch(), *command], {**env, **together})


class Program:
    """One of the examples, whose copies wait for each other and then time themselves."""

    def __init__(self, command: list[str], env: Env) -> None:
        self.command, self.env = command, env

    def task(self, steps: int) -> str:
        return shlex.join([*self.command, "--steps", str(steps)])

    def endless(self) -> list[str]:
        return [*self.command, "--seconds", "86400"]

    def steady_rate(self, setting: Setting, seconds: float) -> float:
        text = setting.run([*self.command, "--seconds", seconds], self.env)
        return total_rate(text) * (DHFR_STEPS_A_SECOND if "dhfr: " in text else 1)


class Gromacs(Program):
    """Its copies begin one after another, so their own figures would add up to far too much."""

    def task(self, steps: int) -> str:
        return f'cd "$(mktemp -d)" && {shlex.join(self.command)} -nsteps {steps}'

    def endless(self) -> list[str]:
        return [*self.command, "-nsteps", "-1"]

    def steady_rate(self, setting: Setting, seconds: float) -> float:
        with tempfile.TemporaryDirectory() as directory:

            def steps() -> list[int]:
                texts = [log.read_text() for log in Path(directory).glob("*/progress")]
                return [max(map(int, re.findall(r"step (\d+)", text)), default=0) for text in texts]

            command = [*setting.launch(), "sh", "-c", f"{self.task(-1)} -v -stepout 10 2>progress"]
            with subprocess.Popen(command, env={**os.environ, **self.env, "TMPDIR": directory}) as launch:
                try:
                    if not wait_until(lambda: sum(map(bool, steps())) == setting.copies, 120):
                        raise SystemExit(f"not all copies began: {shlex.join(command)}")
                    time.sleep(0.5)
                    began, before = time.monotonic(), sum(steps())
                    time.sleep(seconds)
                    return (sum(steps()) - before) / (time.monotonic() - began)
                finally:
                    launch.terminate()


def sweep(program: Program, settings: list[Setting], seconds: float) -> dict[Setting, float]:
    rates = {}
    with warm_mps(program.env):
        for setting in settings:
            rates[setting] = program.steady_rate(setting, seconds)
            print(f"{setting}={rates[setting]:.0f}", end=" ", flush=True)
    print()
    return rates
