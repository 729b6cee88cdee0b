#!/usr/bin/env python3
"""How long 1,000 waiters for one GPU take to have their turns, beside 100.

The ledger is in memory, as in /run/lock, unless an argument names another place for it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DESCRIBED_NODE, GPUSEAT, own_runtime, spread, wait_until

RUN = [GPUSEAT, "run", "--reserve=1", "--gpus=0", *DESCRIBED_NODE, "--"]


def drain(count: int) -> float:
    place = sys.argv[1] if sys.argv[1:] else "/dev/shm"
    with own_runtime() as runtime, tempfile.TemporaryDirectory(dir=place) as directory:
        env = {**os.environ, **runtime, "GPUSEAT_RESERVE_DIR": directory}
        holder = subprocess.Popen(
            [*RUN, "sh", "-c", "echo; exec cat"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert holder.stdout is not None
        holder.stdout.readline()
        waiters = [subprocess.Popen([*RUN, "true"], env=env, stderr=subprocess.DEVNULL) for _ in range(count)]
        ledger = Path(directory)
        wait_until(lambda: len(list(ledger.glob("gpuseat-waits-*"))) == count, 120)
        time.sleep(2)
        began = time.monotonic()
        holder.communicate()
        if any(waiter.wait() for waiter in waiters):
            raise SystemExit("a waiter failed")
        return time.monotonic() - began


def main() -> None:
    times: dict[int, list[float]] = {100: [], 1000: []}
    for _ in range(3):
        for count, values in times.items():
            values.append(drain(count))
    for count, values in times.items():
        ratio = statistics.median(values) / statistics.median(times[100])
        print(f"{count:5} waiters {spread(values, 2)} s  {ratio:.1f} x")


if __name__ == "__main__":
    main()
