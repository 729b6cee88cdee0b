#!/usr/bin/env python3
"""`gpuseat usage`: its hours beside the programs' own count, and its time for a year's history."""

import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import DESCRIBED_NODE, GPUSEAT, Env, output, own_runtime, seconds_of, spread

AMOUNTS = {"1": 1, "2": 2, "1/2": 0.5, "1/4": 0.25}


def hold(env: Env, seed: int) -> float:
    """Returns the GPU-seconds from the program's first word to its end."""
    chance = random.Random(seed)
    amount = chance.choice(list(AMOUNTS))
    command = [
        GPUSEAT,
        "run",
        f"--reserve={amount}",
        "--mps=off",
        *DESCRIBED_NODE,
        "--",
        "sh",
        "-c",
        "echo; exec cat",
    ]
    with subprocess.Popen(
        command,
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        began = time.monotonic()
        time.sleep(chance.uniform(1, 9))
        if chance.random() < 0.5:
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
    return (time.monotonic() - began) * AMOUNTS[amount]


def scripted_day() -> None:
    with own_runtime() as env, ThreadPoolExecutor(12) as pool:
        true = sum(pool.map(lambda seed: hold(env, seed), range(60)))
        time.sleep(0.5)
        counted = json.loads(output([GPUSEAT, "usage", "--json"], env))["total"]["gpu_hours"] * 3600
    print(
        f"60 reservations, half killed: {counted:.1f} GPU-seconds, {counted / true:.4f} x the programs' own"
    )


def year() -> None:
    with own_runtime() as env:
        files = [Path(env["GPUSEAT_HISTORY_DIR"], f"gpuseat-history-{month}") for month in range(12)]
        starts = [time.time() - 864 * (job + 10) for job in range(36500)]
        for month, file in enumerate(files):
            records: list[object] = [
                {"format": "gpuseat-history", "version": 2},
                {"host": os.uname().nodename},
            ]
            records += [
                {"end": round(at + 3600, 3), "seconds": 3600.0, "fraction": 1.0, "gpu": str(job % 8)}
                | {"job": f"{job:08x}", "id": f"{job:08x}", "busy": 50.0}
                for job, at in enumerate(starts)
                if job % 12 == month
            ]
            file.write_text("".join(json.dumps(record) + "\n" for record in records))
        times = [seconds_of(["awk", "{s += $4}", *files]) for _ in range(5)]
        print(f"awk, summing the same files: {spread(times, 3)} s")
        for by in ("user", "job"):
            times = [seconds_of([GPUSEAT, "usage", "--since=366d", "--by", by], env) for _ in range(5)]
            print(f"36,500 jobs by {by}: {spread(times, 3)} s")


if __name__ == "__main__":
    scripted_day()
    year()
