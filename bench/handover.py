#!/usr/bin/env python3
"""From a holder's death to the next waiter's program, beside flock(1), and what waiting costs."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

from common import DESCRIBED_NODE, GPUSEAT, spread

WAITERS = 100


def cpu_seconds() -> float:
    """Of all gpuseat processes, from the scheduler's count in nanoseconds."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().startswith("gpuseat"):
                total += int((process / "schedstat").read_text().split()[0])
    return total / 1e9


def measure(name: str, prefix: list[str]) -> None:
    with tempfile.TemporaryFile() as errors, contextlib.ExitStack() as stack:
        said = Path(stack.enter_context(tempfile.TemporaryDirectory()), "said")
        queue = []
        for number in range(WAITERS + 1):
            tell = ["sh", "-c", f"echo {number} $(date +%s.%N) >> {said}; exec sleep 600"]
            queue.append(stack.enter_context(subprocess.Popen([*prefix, *tell], stderr=errors)))
            stack.callback(queue[-1].kill)
            time.sleep(0.03)
        time.sleep(8)
        before = cpu_seconds()
        time.sleep(10)
        load = (cpu_seconds() - before) / 10 / WAITERS
        delays = []
        for turn in range(WAITERS):
            killed = time.time()
            queue[int(said.read_text().split()[2 * turn])].kill()
            time.sleep(0.2)
            delays.append((float(said.read_text().split()[2 * turn + 3]) - killed) * 1000)
    print(f"{name:8} {spread(delays, 1)} ms" + (f"; a waiter takes {load:.4%} of a core" if load else ""))


with tempfile.TemporaryDirectory() as directory:
    measure("flock", ["flock", "--no-fork", f"{directory}/lock"])
    places = [f"--{name}-dir={directory}" for name in ("reserve", "runtime", "history")]
    measure("gpuseat", [GPUSEAT, "run", "--reserve=1", *DESCRIBED_NODE, "--gpus=0", *places, "--"])
