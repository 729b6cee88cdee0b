#!/usr/bin/env python3
"""On a real GPU: the total throughput of 8 separate launches, beside one launch of 8."""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from common import GPUSEAT, NBODY, ROOT, gpu_name, meeting, output, own_runtime, spread, total_rate

ONE_LAUNCH = "one launch of 8"
# The launches, and the flags of each.
WAYS: dict[str, tuple[int, list[str]]] = {
    ONE_LAUNCH: (1, ["-n8"]),
    "8 with --reserve 1/8": (8, ["--reserve=1/8"]),
    "8 plain ones": (8, []),
}


def throughput(way: str, program: list[str]) -> float:
    launches, flags = WAYS[way]
    with own_runtime() as runtime, meeting(8) as start, ThreadPoolExecutor(launches) as pool:
        command = [GPUSEAT, "run", *flags, "--", *program]
        runs = [pool.submit(output, command, {**runtime, **start}) for _ in range(launches)]
        text = "".join(run.result() for run in runs)
    return total_rate(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dhfr", metavar="PDB", help="run OpenMM on this structure in place of the n-body")
    parser.add_argument("--seconds", default="3")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    program = (
        [sys.executable, f"{ROOT}/examples/openmm_dhfr.py", options.dhfr]
        if options.dhfr
        else [NBODY, "--ensemble"]
    )
    results: dict[str, list[float]] = {way: [] for way in WAYS}
    for turn in range(options.rounds):
        # Plain launches only show what is at stake, so once is enough.
        for way in list(WAYS)[: 2 if turn else 3]:
            results[way].append(throughput(way, [*program, "--seconds", options.seconds]))
    print(f"{gpu_name()}: {'DHFR, ns/day' if options.dhfr else 'n-body of 4,096, steps/s'}")
    for way, values in results.items():
        ratio = statistics.median(values) / statistics.median(results[ONE_LAUNCH])
        print(f"{way:22} {spread(values):24} {ratio:.3f} x")


if __name__ == "__main__":
    main()
