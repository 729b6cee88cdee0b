#!/usr/bin/env python3
"""On a real GPU: whole batches of PyTorch trainings by default `gpuseat batch`, beside xargs under MPS.

`equal` and `unlike` compare the times. `fair` gives 24 tasks the same time to work in, and compares their
steps. In `growing`, 12 tasks come to need more memory together than the card has.
"""

import argparse
import functools
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import GPUSEAT, RATE, ROOT, gpu_name, mps_by_hand, output, own_runtime, seconds_of

TRAINING = f"{sys.executable} {ROOT}/bench/workloads/training.py"
EQUAL = "convolution:32:32"
UNLIKE = [
    "dense:128:64",
    "convolution:64:128",
    "attention:128:32:half",
    "dense:2048:512",
    "convolution:16:16:half",
    "attention:512:64",
    "dense:1024:256:half",
    "convolution:128:64:half",
]
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def lines_for(names: list[str], seconds: float) -> list[str]:
    """Tasks that each take so long alone, after their start."""
    rates = re.findall(RATE, output([*TRAINING.split(), *names, "--seconds", 0.5], ONE_THREAD))
    print("steps a second alone:", *rates, flush=True)
    return [
        f"{TRAINING} {name} --steps {round(float(rate) * seconds)}"
        for name, rate in zip(names, rates, strict=True)
    ]


def batch(lines: list[str], flags: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """Its seconds, and its tasks with their output."""
    with own_runtime() as env, tempfile.TemporaryDirectory() as directory:
        command = [GPUSEAT, "batch", f"--journal={directory}/journal"]
        began = time.monotonic()
        tasks = json.loads(output([*command, *flags, "--json", "-"], env, "\n".join(lines)))["tasks"]
        seconds = time.monotonic() - began
        print(*re.findall(r"GPU 0 does best.*", " ".join(output([*command, "--status"]).split())), flush=True)
        return seconds, [task | {"output": Path(task["log"]).read_text()} for task in tasks]


def xargs(lines: list[str], count: int) -> float:
    with mps_by_hand() as env:
        return seconds_of(["xargs", "-L1", f"-P{count}", "env"], {**env, **ONE_THREAD}, "\n".join(lines))


def compare(lines: list[str], counts: list[int], flags: list[str], rounds: int) -> None:
    ways: dict[str, Callable[[], float]] = {"batch": lambda: batch(lines, flags)[0]}
    ways |= {f"xargs -P{count}": functools.partial(xargs, lines, count) for count in counts}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for number in range(rounds):
        # Every other round goes backwards, so that a drift in the machine's speed favours none.
        for name in reversed(ways) if number % 2 else ways:
            seconds[name].append(ways[name]())
            print(f"{name}: {seconds[name][-1]:.1f} s", flush=True)
    ours, *by_hand = [statistics.median(times) for times in seconds.values()]
    if by_hand:
        print(f"{min(by_hand) / ours:.3f} x the best by hand")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="+", choices=["equal", "unlike", "fair", "growing"])
    parser.add_argument("--counts", nargs="*", type=int, default=[8, 12, 16], help="for xargs")
    parser.add_argument("--seconds", type=float, default=5, help="of a task's work, when it is alone")
    parser.add_argument("--rounds", type=int, default=2, help="of a comparison")
    parser.add_argument("--flag", action="append", default=[], help="for the batch")
    options = parser.parse_args()
    print(gpu_name())
    for load in options.loads:
        print(f"{load}:", flush=True)
        if load == "fair":
            tasks = batch([f"{TRAINING} {EQUAL} --seconds 12"] * 24, options.flag)[1]
            text = "".join(task["output"] for task in tasks)
            rates = [float(rate) for rate in re.findall(RATE, text)]
            silence = max(map(float, re.findall(r"silence=(\S+)", text)))
            print(f"least: {min(rates) / statistics.median(rates):.2f} x the median; silence: {silence} s")
        elif load == "growing":
            seconds, tasks = batch([f"{TRAINING} {EQUAL} --steps 1000 --grow 20"] * 12, options.flag)
            print(f"all done in {seconds:.1f} s, with {sum(task['attempts'] for task in tasks)} attempts")
        else:
            lines = lines_for([EQUAL] if load == "equal" else UNLIKE, options.seconds)
            compare(lines * (32 // len(lines)), options.counts, options.flag, options.rounds)


if __name__ == "__main__":
    main()
