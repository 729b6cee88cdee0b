#!/usr/bin/env python3
"""On a real GPU: tasks a second under `gpuseat batch`, beside xargs with and without MPS set up by hand."""

import argparse
import shlex
import tempfile
from pathlib import Path

from common import GPUSEAT, NBODY, Env, gpu_name, mps_by_hand, output, own_runtime, seconds_of, total_rate


def under_xargs(task: str, count: int, env: Env | None = None) -> float:
    return count / seconds_of(["xargs", "-P8", "-d\n", "-n1", "sh", "-c"], env, f"{task}\n" * count)


def under_batch(task: str, count: int, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as directory, own_runtime() as env:
        Path(directory, "tasks").write_text(f"{task}\n" * count)
        return count / seconds_of([GPUSEAT, "batch", *flags, f"{directory}/tasks"], env)


def show(rates: dict[str, float]) -> None:
    for way, rate in rates.items():
        print(f"{way:26} {rate:7.3f} tasks/s  {rate / rates['xargs -P8']:.2f} x xargs", flush=True)


def long_tasks() -> None:
    speed = total_rate(output([NBODY, "--seconds", 1]))
    task = shlex.join([NBODY, "--steps", str(round(5 * speed))])
    print(f"32 n-body tasks of {1 / under_xargs(task, 1):.1f} s alone")
    rates = {"xargs -P8": under_xargs(task, 8)}
    with mps_by_hand() as env:
        rates["xargs -P8, MPS by hand"] = under_xargs(task, 32, env)
    rates["gpuseat batch"] = under_batch(task, 32)
    show(rates)
    print(f"{rates['gpuseat batch'] / rates['xargs -P8, MPS by hand']:.3f} x MPS by hand")


def short_tasks(baseline_count: int) -> None:
    program = [NBODY, "--bodies", "256", "--steps", "1"]
    print(f"200 very short tasks ({baseline_count} for xargs)")
    task = shlex.join(program)
    show(
        {
            "xargs -P8": under_xargs(task, baseline_count),
            "gpuseat batch": under_batch(task, 200),
            "the same, set by hand": under_batch(task, 200, "--per-gpu=8", "--connections=1"),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", choices=["long", "short"])
    parser.add_argument("--baseline", type=int, default=200, help="how many short tasks xargs runs")
    options = parser.parse_args()
    print(gpu_name())
    if options.tasks == "long":
        long_tasks()
    else:
        short_tasks(options.baseline)


if __name__ == "__main__":
    main()
