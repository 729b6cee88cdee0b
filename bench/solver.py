#!/usr/bin/env python3
"""On a real GPU: the Poisson example with more and more ranks on one card, beside all the cores."""

import argparse
import json
import os
import re

from common import BUILD, GPUSEAT, gpu_name, mpirun, output, own_runtime

SECONDS = r"seconds=([\d.]+)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1024)
    parser.add_argument("--points", type=int, default=6)
    parser.add_argument("--trials", type=int, default=7)
    options = parser.parse_args()
    program = [BUILD / "bin/poisson", "--cells", options.cells, "--points", options.points]
    print(gpu_name())
    with own_runtime() as env:
        cores = len(os.sched_getaffinity(0))
        on_cores = [*mpirun(cores), GPUSEAT, "run", "--gpus-per-rank", 0, "--", *program, "--solver", "cpu"]
        baseline = float(re.findall(SECONDS, output(on_cores, env))[0])
        print(f"all on {cores} cores: {baseline:.3f} s")
        for assembly in ["cpu", "gpu"]:
            flags = [
                "--mpi",
                "--launcher",
                " ".join(mpirun(0)[:-2]),
                "--trials",
                options.trials,
                "--svg",
                "none",
            ]
            flags += ["--json", "--metric", SECONDS, "--lower-is-better"]
            tuned = json.loads(output([GPUSEAT, "tune", *flags, "--", *program, "--assembly", assembly], env))
            for entry in tuned["settings"]:
                setting = " ".join(
                    f"{key}={entry[key]}" for key in ["per_gpu", "mps", "share", "connections"]
                )
                result = (
                    entry["rejected"]
                    or f"{entry['value']:.3f} s, {baseline / entry['value']:.1f} x the cores"
                )
                print(f"assembly on the {assembly}, {setting}: {result}", "best" * (entry == tuned["best"]))


if __name__ == "__main__":
    main()
