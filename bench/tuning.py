#!/usr/bin/env python3
"""On a real GPU: the setting that `gpuseat tune --metric` picks, beside the best of a full sweep."""

import argparse
import itertools
import json
import statistics
import sys

from by_hand import COUNTS, Setting
from common import (
    GPUSEAT,
    NBODY,
    RATE,
    ROOT,
    Env,
    gpu_name,
    output,
    own_runtime,
    spread,
    total_rate,
    warm_mps,
)


def compare(program: list[object], settings: list[Setting], env: Env) -> None:
    program = [*program, "--seconds", 2]
    tuned = json.loads(
        output([GPUSEAT, "tune", "--json", "--svg", "none", "--metric", RATE, "--", *program], env)
    )
    for entry in tuned["settings"]:
        print(
            "tried", *(f"{key}={entry[key]}" for key in ["per_gpu", "mps", "share", "connections", "value"])
        )
    print(f"tune took {tuned['trials']} trials and {tuned['seconds']:.0f} s", flush=True)
    picked = Setting.of_tune(tuned["best"])

    with warm_mps(env):
        sweep: dict[Setting, float] = {}
        for setting in settings:
            sweep[setting] = total_rate(setting.run(program, env))
            print(f"{setting}={sweep[setting]:.0f}", end=" ", flush=True)

    swept = max(sweep, key=sweep.__getitem__)
    again: dict[Setting, list[float]] = {picked: [], swept: []}
    for _, setting in itertools.product(range(3), again):
        again[setting].append(total_rate(setting.run(program, env)))
    print()
    alone = total_rate(Setting(1).run(program, env))
    for name, setting in [("sweep", swept), ("tune", picked)]:
        value = statistics.median(again[setting])
        to_sweep, to_one = value / statistics.median(again[swept]), value / alone
        print(
            f"{name:6}{setting}: {spread(again[setting])}  {to_sweep:.3f} x sweep, {to_one:.2f} x one process"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", type=int, default=4096)
    parser.add_argument("--dhfr", metavar="PDB", help="run OpenMM on this structure in place of the n-body")
    parser.add_argument(
        "--sweep",
        nargs="+",
        type=Setting.parse,
        default=[Setting(count, share) for share, counts in COUNTS.items() for count in counts],
        metavar="N@SHARE",
        help="only these settings",
    )
    options = parser.parse_args()
    dhfr: list[object] = [sys.executable, ROOT / "examples/openmm_dhfr.py", options.dhfr]
    print(f"{gpu_name()}: {'DHFR, ns/day' if options.dhfr else f'n-body of {options.bodies}, steps/s'}")
    with own_runtime() as env:
        compare(dhfr if options.dhfr else [NBODY, "--bodies", options.bodies], options.sweep, env)


if __name__ == "__main__":
    main()
