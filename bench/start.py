#!/usr/bin/env python3
"""A rank's start without MPS, cache warm, as rank 0 of 2, beside `taskset -c 0 true`. Needs hyperfine.

The ledger is in memory, as in /run/lock, unless an argument names another place for it.
"""

import argparse
import json
import statistics
import tempfile

from common import GPUSEAT, ROOT, output, own_runtime

SCRIPT = ROOT / "examples/openmm_dhfr.py"


def commands_for(others: list[str], long_script: str) -> dict[str, str]:
    ways = {
        "this node": "--mps off -- true",
        "8 GPUs and 128 CPUs": f"--topology {ROOT}/examples/eight-gpus.xml -- true",
        # Which gpuseat reads, to see what program it is.
        "with a Python script": f"--mps off -- true {SCRIPT}",
        "with one of 100 KB": f"--mps off -- true {long_script}",
    }
    builds = {"gpuseat": GPUSEAT, **{other: other for other in others}}
    ours = {f"{name}, {way}": f"{builds[name]} run {ways[way]}" for name in builds for way in ways}
    return {"taskset": "taskset -c 0 true", **ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", nargs="?", default="/dev/shm")
    parser.add_argument("--beside", action="append", default=[], help="another build, such as an old release")
    options = parser.parse_args()
    with (
        own_runtime() as runtime,
        tempfile.TemporaryDirectory(dir=options.place) as ledger,
        tempfile.NamedTemporaryFile("r") as results,
        tempfile.NamedTemporaryFile("w", suffix=".py") as long_script,
    ):
        print((SCRIPT.read_text() * 100)[:100_000], file=long_script, flush=True)
        commands = commands_for(options.beside, long_script.name)
        times: dict[str, list[float]] = {name: [] for name in commands}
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
                    *commands.values(),
                ],
                env,
            )
            results.seek(0)
            for name, result in zip(commands, json.load(results)["results"], strict=True):
                times[name] += result["times"]
        for name, command in commands.items():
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
