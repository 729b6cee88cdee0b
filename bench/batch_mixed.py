#!/usr/bin/env python3
"""On a real GPU: 40 tasks of 2 to 30 GB, packed by their memory, beside the slots that fit the largest."""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from common import GPUSEAT, NBODY, gpu_name, output, own_runtime

TASKS, LEAST_MIB, MOST_MIB = 40, 2048, 30720
CONTEXT_MIB = 700  # what a task has besides what it holds


def sizes(spread: str) -> list[int]:
    steps = [task / (TASKS - 1) for task in range(TASKS)]
    even = [LEAST_MIB + step * (MOST_MIB - LEAST_MIB) for step in steps]
    geometric = [LEAST_MIB * (MOST_MIB / LEAST_MIB) ** step for step in steps]
    chosen = [round(size) for size in (even if spread == "even" else geometric)]
    random.Random(1).shuffle(chosen)
    return chosen


def seconds_for(mibs: list[int], steps: int, slots: int | None) -> float:
    """With `slots`, the tasks state nothing."""
    with tempfile.TemporaryDirectory() as directory, own_runtime() as env:
        table = Path(directory, "tasks.csv")
        rows = "".join(f"{mib - CONTEXT_MIB},{mib}M\n" for mib in mibs)
        table.write_text(f"hold,{'note' if slots else 'gpu-mem'}\n{rows}")
        flags = [
            "--json",
            f"--table={table}",
            f"--journal={directory}/j",
            *([f"--slots={slots}"] if slots else []),
        ]
        began = time.monotonic()
        results = output([GPUSEAT, "batch", *flags, "--", NBODY, "--steps", steps, "--hold", "{hold}"], env)
        seconds = time.monotonic() - began
    tasks = json.loads(results)["tasks"]
    again = sum(task["attempts"] - 1 for task in tasks)
    peaks = [
        task["peak_gpu_memory_mib"] / mib
        for task, mib in zip(tasks, mibs, strict=True)
        if task["peak_gpu_memory_mib"]
    ]
    print(
        f"  {f'{slots} slots' if slots else 'packed':8} {seconds:5.1f} s, {again} ran again;"
        f" {len(peaks)} peaks known, {min(peaks, default=0):.2f} to {max(peaks, default=0):.2f} of the need",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spreads", nargs="+", choices=["even", "geometric"], help="of the sizes")
    parser.add_argument("--steps", type=int, default=20000, help="of each task's small n-body system")
    arguments = parser.parse_args()
    free = int(output(["nvidia-smi", "--id=0", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]))
    print(f"{gpu_name()}, {free} MiB free")
    for spread in arguments.spreads:
        mibs = sizes(spread)
        print(f"{spread} sizes, {sum(mibs) / TASKS / 1024:.1f} GB on average")
        packed = seconds_for(mibs, arguments.steps, None)
        print(f"  {seconds_for(mibs, arguments.steps, free // MOST_MIB) / packed:.2f} x the throughput")


if __name__ == "__main__":
    main()
