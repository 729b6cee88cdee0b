#!/usr/bin/env python3
"""On a real GPU: gpuseat's readings beside nvidia-smi's, its advice, and what recording costs."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import GPUSEAT, NBODY, Env, gpu_name, meeting, output, own_runtime, spread, total_rate

GPM = {"sm_percent": 2, "occupancy_percent": 3, "fp32_percent": 12}
SMALL, LARGE = 4096, 65536


def nbody(flags: list[object], bodies: int, seconds: float) -> list[str]:
    return list(map(str, [GPUSEAT, "run", *flags, "--", NBODY, "--bodies", bodies, "--seconds", seconds]))


def readings(env: Env, _: Path) -> None:
    metrics = ",".join(map(str, GPM.values()))
    for bodies in (SMALL, LARGE):
        with subprocess.Popen(nbody([], bodies, 7), env={**os.environ, **env}, stdout=subprocess.DEVNULL):
            time.sleep(1.5)
            dmon = ["nvidia-smi", "dmon", "-s", "u", "-c", "4", f"--gpm-metrics={metrics}"]
            with subprocess.Popen(dmon, stdout=subprocess.PIPE, text=True) as theirs:
                lines = output([GPUSEAT, "top", "--json", "--count=3"]).splitlines()
                rows = [line.split() for line in theirs.communicate()[0].splitlines() if line[0] != "#"]
        for column, key in enumerate(GPM, -len(GPM)):
            ours = statistics.mean(json.loads(line)["gpus"][0][key] for line in lines)
            reference = statistics.mean(float(row[column]) for row in rows if row[column] != "-")
            print(f"{bodies:6} bodies {key:18} gpuseat {ours:5.1f}  dmon {reference:5.1f}")


def advice(env: Env, keep: Path) -> None:
    runs: list[tuple[str, list[object], int]] = [
        ("small", [], SMALL),
        ("large", [], LARGE),
        ("time-sliced", ["-n8", "--mps=off"], SMALL),
        ("mps", ["-n8"], SMALL),
    ]
    for name, flags, bodies in runs:
        output(nbody([*flags, "--report", keep / name], bodies, 4), env)
        found = json.loads(output([GPUSEAT, "report", "--json", keep / name]))
        print(
            f"{name:12}",
            "; ".join(f"{one['id']}: {one['verdict']}" for one in found["advice"]),
            found["notes"],
        )


def recorder_use() -> tuple[float, float]:
    """Its CPU seconds so far, and its resident megabytes."""
    pid = output(["pgrep", "--newest", "--exact", "gpuseat-report"]).strip()
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") / 1e6


def cost(env: Env, keep: Path) -> None:
    for copies in (1, 8):
        rates: dict[bool, list[float]] = {False: [], True: []}
        for recorded in [False, True] * 3:
            flags: list[object] = ["-n", copies, *(["--report", keep / "cost"] if recorded else [])]
            with meeting(copies) as together:
                text = output(nbody(flags, SMALL, 3), {**env, **together})
            rates[recorded].append(total_rate(text))
        ratio = statistics.median(rates[True]) / statistics.median(rates[False])
        print(f"{copies} x: {spread(rates[True])} recorded, {spread(rates[False])} not: {ratio:.4f}")
    with subprocess.Popen(
        nbody(["--report", keep / "long"], SMALL, 23), env={**os.environ, **env}, stdout=subprocess.DEVNULL
    ):
        time.sleep(2)
        before, _ = recorder_use()
        time.sleep(20)
        after, megabytes = recorder_use()
    # A recorder that hardly samples would be cheap too.
    samples = max((keep / "long").glob("*.recording")).read_text().count("\nsample")
    print(f"recorder: {before:.2f} s to start, then {(after - before) / 20:.2%} of a core")
    print(f"{megabytes:.0f} MB; {samples} samples in 23 s")


def main() -> None:
    parts = {part.__name__: part for part in (readings, advice, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the recordings")
    options = parser.parse_args()
    print(gpu_name())
    with own_runtime() as env, tempfile.TemporaryDirectory() as scratch:
        for name in options.only or parts:
            parts[name](env, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
