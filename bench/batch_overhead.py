#!/usr/bin/env python3
"""What `gpuseat batch` itself costs: empty tasks beside xargs, and the start of very long task files."""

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
    times: dict[str, list[float]] = {"xargs sh -c": [], "gpuseat batch": []}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "tasks").write_text(text)
            times["xargs sh -c"].append(seconds_of(["xargs", "-P", slots, "-n1", "sh", "-c"], text=text))
            times["gpuseat batch"].append(seconds_of([*BATCH, "--slots", slots, f"{directory}/tasks"]))
    for way, values in times.items():
        ratio = statistics.median(values) / statistics.median(times["xargs sh -c"])
        print(f"{count} empty tasks, {slots} at once, {way:14} {spread(values, 2)} s  {ratio:.2f} x")


def long_file(count: int) -> None:
    """The first task notes the time and the batch's peak memory, and then halts it."""
    with tempfile.TemporaryDirectory() as directory:
        with Path(directory, "tasks").open("w") as tasks:
            tasks.write("date +%s.%N > first; grep VmHWM /proc/$PPID/status >> first; false\n")
            tasks.writelines(f"./simulate --seed {seed} --output runs/{seed}\n" for seed in range(1, count))
        began = time.time()
        subprocess.run([*BATCH, "--halt", "--slots", "1", "tasks"], cwd=directory, capture_output=True)
        started, _, kibibytes, _ = Path(directory, "first").read_text().split()
    delay, megabytes = float(started) - began, int(kibibytes) * 1024 / 1e6
    print(f"{count:9} tasks: the first starts after {delay:.2f} s, with {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    empty_tasks(4000, parser.parse_args().rounds)
    for count in [250000, 1000000, 4000000]:
        long_file(count)


if __name__ == "__main__":
    main()
