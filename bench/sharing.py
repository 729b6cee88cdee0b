#!/usr/bin/env python3
"""On a real GPU: the total throughput of 8 MPI ranks under `gpuseat run`, beside MPS set up by hand."""

import argparse
import contextlib
import re
import statistics
import sys

from common import (
    GPUSEAT,
    NBODY,
    ROOT,
    gpu_name,
    meeting,
    mpirun,
    mps_by_hand,
    output,
    own_runtime,
    spread,
    total_rate,
)

BY_HAND = "MPS by hand"
# Ranks, what stands between mpirun and the program, and whether the ranks must be MPS clients.
WAYS: dict[str, tuple[int, list[str], bool]] = {
    "one process": (1, ["--bind-to", "none"], False),
    "time-sliced": (8, [], False),
    BY_HAND: (8, [], True),
    "gpuseat run": (8, [GPUSEAT, "run", "--"], True),
    "gpuseat run --share auto": (8, [GPUSEAT, "run", "--share", "auto", "--"], True),
}


def throughput(way: str, pdb: str | None, seconds: float) -> float:
    ranks, wrapper, clients = WAYS[way]
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(mps_by_hand() if way == BY_HAND else own_runtime())
        program = [sys.executable, ROOT / "examples/openmm_dhfr.py", pdb] if pdb else [NBODY, "--ensemble"]
        env = {**env, **stack.enter_context(meeting(ranks))}
        text = output([*mpirun(ranks), *wrapper, *program, "--seconds", seconds], env)
    if sum(map(int, re.findall(r"mps_clients=(\d+)", text))) != (ranks if clients else 0):
        raise SystemExit(f"{way}: the wrong number of ranks were MPS clients:\n{text}")
    return total_rate(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dhfr", metavar="PDB", help="run OpenMM on this structure in place of the n-body")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    results: dict[str, list[float]] = {way: [] for way in WAYS}
    for _ in range(options.rounds):
        for way in WAYS:
            results[way].append(throughput(way, options.dhfr, options.seconds))

    print(f"{gpu_name()}: {'DHFR, ns/day' if options.dhfr else 'n-body of 4,096, steps/s'}")
    median = {way: statistics.median(values) for way, values in results.items()}
    for way, values in results.items():
        alone, by_hand = median[way] / median["one process"], median[way] / median[BY_HAND]
        print(f"{way:26} {spread(values):24} {alone:.2f} x one process, {by_hand:.3f} x by hand")


if __name__ == "__main__":
    main()
