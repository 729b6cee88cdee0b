#!/usr/bin/env python3
"""What `gpuseat batch` itself costs: empty tasks beside xargs, and the start of very long lists."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import GPUSEAT, seconds_of, spread

BATCH = [GPUSEAT, "batch", "--gpus-per-rank", "0"]


def empty_tasks(count: int, rounds: int) -> None:
    slots = str(len(os.sched_getaffinity(0)))
    text = "true\n" * count
    times: dict[str, list[float]] = {"xargs bash -c": [], "gpuseat batch": []}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "tasks").write_text(text)
            times["xargs bash -c"].append(seconds_of(["xargs", "-P", slots, "-n1", "bash", "-c"], text=text))
            times["gpuseat batch"].append(seconds_of([*BATCH, "--slots", slots, f"{directory}/tasks"]))
    for way, values in times.items():
        ratio = statistics.median(values) / statistics.median(times["xargs bash -c"])
        print(f"{count} empty tasks, {slots} at once, {way:14} {spread(values, 2)} s  {ratio:.2f} x")


# The first task notes the time and the batch's peak memory, and then halts it. The batch is its grandparent.
FIRST = 'date +%s.%N > first; grep VmHWM /proc/$(cut -d" " -f4 /proc/$PPID/stat)/status >> first; false'


def first_start(count: int, kind: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        grids = ["--grid=T=1..1000", f"--grid=seed=1..{count // 1000}", "--workdir=."]
        words = [*grids, "--", "sh", "-c", FIRST, "{T}", "{seed}"]
        if kind == "lines":
            words = ["tasks"]
            with Path(directory, "tasks").open("w") as tasks:
                tasks.write(FIRST + "\n")
                tasks.writelines(
                    f"./simulate --seed {seed} --output runs/{seed}\n" for seed in range(1, count)
                )
        elif kind == "grid with directories":
            words[2] = "--workdir=out/{T}/{seed}"
        began = time.time()
        subprocess.run([*BATCH, "--halt", "--slots", "1", *words], cwd=directory, capture_output=True)
        started, _, kibibytes, _ = next(Path(directory).rglob("first")).read_text().split()
    delay, megabytes = float(started) - began, int(kibibytes) * 1024 / 1e6
    print(f"{count:9} tasks, {kind:22} the first starts after {delay:.2f} s, with {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    empty_tasks(4000, parser.parse_args().rounds)
    for kind in ["grid", "grid with directories", "lines"]:
        first_start(1000000, kind)
    first_start(4000000, "lines")


if __name__ == "__main__":
    main()
