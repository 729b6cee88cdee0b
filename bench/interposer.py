#!/usr/bin/env python3
"""One process with the library inside it, counting its launches, over the same without.

The target is 0.98.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from by_hand import COMMANDS
from common import BUILD, LOADS, NBODY, ROOT, gpu_name, output, own_runtime, spread

WORKLOADS = ROOT / "bench/workloads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dhfr", metavar="FILE", help="the structure for examples/openmm_dhfr.py")
    parser.add_argument("--gromacs", metavar="TPR", type=Path, help="the input for gmx mdrun")
    options = parser.parse_args()
    programs: dict[str, list[object]] = {
        "nbody": [NBODY, "--seconds", 1],
        "jacobi": [LOADS, "--kind", "jacobi", "--seconds", 1],
        "pytorch": [sys.executable, WORKLOADS / "train_small.py"],
        "jax": [sys.executable, WORKLOADS / "heat_jax.py"],
        "cupy": [sys.executable, WORKLOADS / "heat_cupy.py"],
    }
    if options.dhfr:
        programs["dhfr"] = [sys.executable, ROOT / "examples/openmm_dhfr.py", options.dhfr, "--seconds=1.5"]
    if options.gromacs:
        # With -resethway, its own figure leaves out its start.
        gromacs = [*COMMANDS["gromacs"], options.gromacs.resolve(), "-nsteps", 30000, "-resethway"]
        programs["gromacs"] = [
            "sh",
            "-c",
            'cd "$(mktemp -d)" && exec "$@"',
            "-",
            *gromacs,
            "-ntomp",
            4,
            "-pin",
            "on",
        ]

    print(gpu_name())
    with own_runtime() as env, tempfile.TemporaryDirectory() as directory:

        def rate(*command: object) -> float:
            said = output(["sh", "-c", 'exec "$@" 2>&1', "-", *command], {**env, "TMPDIR": directory})
            if command[0] == BUILD / "tests/page-console" and '"launched":true' not in said:
                raise SystemExit(f"the library saw no launch:\n{said}")
            return float(re.findall(r"(?:steps_per_second=|dhfr: |rate=|Performance: +)([\d.]+)", said)[0])

        for name in options.names or programs:
            bare, inside = [], []
            for _ in range(options.rounds):
                bare.append(rate(*programs[name]))
                inside.append(rate(BUILD / "tests/page-console", *programs[name]))
            ratio = statistics.median(inside) / statistics.median(bare)
            print(f"{name}: {spread(inside)} with, {spread(bare)} without: {ratio:.3f}", flush=True)


if __name__ == "__main__":
    main()
