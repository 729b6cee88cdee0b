#!/usr/bin/env python3
"""A rank's start without MPS, cache warm, as rank 0 of 2, beside `taskset -c 0 true`. Needs hyperfine.

Arguments are other builds of gpuseat, such as an earlier release, to time in the same rounds.
The ledger is in memory, as in /run/lock, unless GPUSEAT_RESERVE_DIR names another place for it.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile

from common import GPUSEAT, ROOT, output, own_runtime

COMMANDS = {
    "taskset": "taskset -c 0 true",
    "gpuseat, this node": f"{GPUSEAT} run --mps off -- true",
    "gpuseat, 8 GPUs and 128 CPUs": f"{GPUSEAT} run --topology {ROOT}/examples/eight-gpus.xml -- true",
    # Which gpuseat reads, to see what program it is.
    "gpuseat, with a Python script": f"{GPUSEAT} run --mps off -- true {ROOT}/examples/openmm_dhfr.py",
    "gpuseat, with one of 100 KB": f"{GPUSEAT} run --mps off -- true {argparse.__file__}",
}
COMMANDS |= {
    f"{name}, by {other}": command.replace(GPUSEAT, other)
    for other in sys.argv[1:]
    for name, command in COMMANDS.items()
    if GPUSEAT in command
}


def main() -> None:
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    with (
        own_runtime() as runtime,
        tempfile.TemporaryDirectory(dir=os.environ.get("GPUSEAT_RESERVE_DIR", "/dev/shm")) as ledger,
        tempfile.NamedTemporaryFile("r") as results,
    ):
        env = {**runtime, "LC_ALL": "C", "OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
        env["GPUSEAT_RESERVE_DIR"] = ledger
        # In rounds, so that a change in the machine's load reaches all alike.
        for _ in range(10):
            output(
                [
                    "hyperfine",
                    "-N",
                    "--warmup=10",
                    "--runs=100",
                    "--export-json",
                    results.name,
                    *COMMANDS.values(),
                ],
                env,
            )
            results.seek(0)
            for name, result in zip(COMMANDS, json.load(results)["results"], strict=True):
                times[name] += result["times"]
        for name, command in COMMANDS.items():
            # The kernel carries the peak across exec, so this is gpuseat's and not the program's.
            output(["/usr/bin/time", "--format=%M", "--output", results.name, *command.split()], env)
            results.seek(0)
            median = statistics.median(times[name])
            ratio = median / statistics.median(times["taskset"])
            print(
                f"{name:30} {median * 1000:.2f} ms  {ratio:.2f} x  peak {int(results.read()) / 1024:.1f} MB"
            )


if __name__ == "__main__":
    main()
