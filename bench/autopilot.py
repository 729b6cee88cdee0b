#!/usr/bin/env python3
"""On a real GPU: what gpuseat finds by counting launches, beside the best setting by hand.

A sweep of steady rates finds that setting. xargs under MPS with it, and the autopilot, then each run a whole
batch, with its start and its tail. For `tune`, which gets a run that never ends, its pick and the sweep's
are measured again. Under `taskset`, all of it runs on fewer cores.
"""

import argparse
import json
import math
import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from by_hand import COMMANDS, COUNTS, Gromacs, Program, Setting, sweep
from common import GPUSEAT, gpu_name, mps_by_hand, output, own_runtime, seconds_of, spread

WAYS = ["default", "share", "fixed", "tune"]
# A share that gains less than this in the sweep is taken for noise.
GAIN_OF_A_SHARE = 1.02


def batch_rate(program: Program, tasks: int, steps: int, flags: list[str], journals: Path | None) -> float:
    directory = tempfile.mkdtemp()  # stays after a failure, with the logs
    file, state = Path(directory, "tasks"), Path(directory, "state")
    file.write_text(f"{program.task(steps)}\n" * tasks)
    batch = [GPUSEAT, "batch", "--journal", state]
    seconds = seconds_of([*batch, *flags, file], {**program.env, "TMPDIR": directory})
    journal = (state / "journal").read_text()
    shutil.rmtree(directory)
    if journals:
        with journals.open("a") as kept:
            kept.write(f"\n{program.task(steps)}: {' '.join(flags)}\n{journal}")
    choice = re.findall(r'"sharing":"([^"]*)', journal)[-1:]
    print(f"{' '.join(['batch', *flags])}: {seconds:.1f} s.", *choice, flush=True)
    return tasks * steps / seconds


def xargs_rate(program: Program, tasks: int, steps: int, setting: Setting) -> float:
    with mps_by_hand() as mps, tempfile.TemporaryDirectory() as directory:
        by_hand = {
            "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(setting.share),
            # Left alone, each GROMACS starts a thread for every core, and all of them crawl.
            "OMP_NUM_THREADS": str(max(len(os.sched_getaffinity(0)) // setting.copies, 1)),
        }
        command = ["xargs", "-d", "\n", "-n1", f"-P{setting.copies}", "bash", "-c"]
        seconds = seconds_of(
            command, {**mps, **by_hand, "TMPDIR": directory}, f"{program.task(steps)}\n" * tasks
        )
    print(f"xargs at {setting}: {seconds:.1f} s", flush=True)
    return tasks * steps / seconds


def compare_tune(program: Program, swept: Setting, seconds: float) -> None:
    command = [GPUSEAT, "tune", "--json", "--svg=none", "--", *program.endless()]
    tuned = json.loads(output(command, program.env))
    picked = Setting.of_tune(tuned["best"])
    print(f"tune: {tuned['seconds']:.0f} s for {tuned['trials']} trials", flush=True)
    again: dict[Setting, list[float]] = {Setting(1): [], swept: [], picked: []}
    for setting in 2 * list(again):
        again[setting].append(program.steady_rate(setting, seconds))
    for setting, rates in again.items():
        print(f"{setting}: {spread(rates)}")
    rate = {setting: statistics.median(rates) for setting, rates in again.items()}
    print(f"{rate[picked] / rate[swept]:.3f} x by hand, {rate[picked] / rate[Setting(1)]:.2f} x one process")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=COMMANDS)
    parser.add_argument("input", nargs="?", type=Path, help="DHFR's structure, or a .tpr file for GROMACS")
    parser.add_argument(
        "--ways",
        nargs="*",
        choices=WAYS,
        default=WAYS,
        help="share is batch --share auto, and fixed --per-gpu",
    )
    parser.add_argument("--tasks", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=60, help="of GPU work in a batch, at the best rate")
    parser.add_argument("--sweep-seconds", type=float, default=1, help="for each setting")
    parser.add_argument(
        "--sweep", nargs="+", type=Setting.parse, metavar="N@SHARE", help="only these settings"
    )
    parser.add_argument(
        "--enough",
        type=float,
        default=math.inf,
        help="run no batch by hand if the autopilot has this part of the steady rate, which none can pass",
    )
    parser.add_argument("--journals", type=Path, metavar="FILE", help="add each batch's journal to this")
    options = parser.parse_args()
    if (options.input is None) == (options.program in ["dhfr", "gromacs"]):
        parser.error("dhfr and gromacs need an input, and the others take none")
    return options


def main() -> None:
    options = parse()
    command = COMMANDS[options.program] + ([str(options.input.resolve())] if options.input else [])
    shares = [100] if set(options.ways) <= {"default", "fixed"} else list(COUNTS)
    settings = [Setting(count, share) for share in shares for count in COUNTS[share]]
    settings = [Setting(1), *options.sweep] if options.sweep else settings
    print(f"{gpu_name()}, {len(os.sched_getaffinity(0))} cores: {options.program}, steps/s")
    with own_runtime() as env:
        program = (Gromacs if options.program == "gromacs" else Program)(command, env)
        rates = sweep(program, settings, options.sweep_seconds)

        by_hand: dict[Setting, float] = {}
        for way in options.ways:
            if way == "tune":
                compare_tune(program, max(rates, key=rates.__getitem__), 2 * options.sweep_seconds)
                continue
            allowed = [one for one in rates if way == "share" or one.share == 100]
            best = max(allowed, key=lambda one: rates[one] * (GAIN_OF_A_SHARE if one.share == 100 else 1))
            steps = max(round(rates[best] * options.seconds / options.tasks), 1)
            flags = {"share": ["--share=auto"], "fixed": [f"--per-gpu={best.copies}"]}.get(way, [])
            found = batch_rate(program, options.tasks, steps, flags, options.journals)
            baselines = {"the steady rate": rates[best], "one process": rates[Setting(1)]}
            if found < options.enough * rates[best]:
                if best not in by_hand:
                    by_hand[best] = xargs_rate(program, options.tasks, steps, best)
                baselines["by hand"] = by_hand[best]
            print(", ".join(f"{found / rate:.3f} x {name}" for name, rate in baselines.items()), flush=True)


if __name__ == "__main__":
    main()
