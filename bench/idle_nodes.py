#!/usr/bin/env python3
"""The end of a campaign: what nodes with nothing to do ask of the shared file system. It needs strace.

Some copies of a batch have started all tasks, which sleep. Further copies wait for them. Each is told that it
is a node of the same Slurm step. Every system call that names the journal or the task file is a request.
"""

import argparse
import contextlib
import functools
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import GPUSEAT, output, wait_until

# They ask ever more rarely at first.
SETTLING_SECONDS = 15


def is_waiting(trace: Path) -> bool:
    return trace.exists() and "signalfd]>, events=POLLIN" in trace.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=4000)
    parser.add_argument("--busy", type=int, default=40, help="the nodes that run the tasks")
    parser.add_argument("--idle", type=int, default=250)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    nodes = options.busy + options.idle
    step = {"JOB_ID": 7, "STEP_ID": 0, "LOCALID": 0, "STEP_TASKS_PER_NODE": f"1(x{nodes})"}
    step |= dict.fromkeys(["JOB_NUM_NODES", "NTASKS", "STEP_NUM_TASKS"], nodes)
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as copies:
        tasks = Path(directory, "shared-tasks")
        tasks.write_text("sleep 3600\n" * options.tasks)

        def start(node: int, slots: int, prefix: list[str]) -> None:
            own = step | {"NODEID": node, "PROCID": node}
            env = os.environ | {f"SLURM_{name}": str(value) for name, value in own.items()}
            env |= dict.fromkeys(
                ["GPUSEAT_RUNTIME_DIR", "GPUSEAT_RESERVE_DIR"], tempfile.mkdtemp(dir=directory)
            )
            command = [*prefix, GPUSEAT, "batch", "--gpus-per-rank=0", f"--slots={slots}", str(tasks)]
            copy = copies.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))
            copies.callback(copy.terminate)

        for node in range(options.busy):
            start(node, math.ceil(options.tasks / options.busy), [])
        running = [GPUSEAT, "batch", "--count=running", tasks]
        if not wait_until(lambda: output(running) == f"{options.tasks}\n", 600):
            raise SystemExit("the tasks did not all start; raise `ulimit -n` and `ulimit -u`")
        traces = [Path(directory, f"calls-{node}") for node in range(options.idle)]
        for node, trace in enumerate(traces, options.busy):
            start(node, 1, ["strace", "--daemonize", "-ttt", "-y", "-e", "trace=%file,%desc", f"-o{trace}"])
            if not wait_until(functools.partial(is_waiting, trace), 60):
                raise SystemExit("a copy did not begin to wait")
        began = time.time() + SETTLING_SECONDS
        time.sleep(SETTLING_SECONDS + options.seconds + 1)
        times = [
            [float(line.split()[0]) - began for line in trace.read_text().splitlines() if tasks.name in line]
            for trace in traces
        ]
    counts = [sum(0 <= moment < options.seconds for moment in own) for own in times]
    if min(counts) == 0:
        raise SystemExit("some copies were not waiting")
    rate = sum(counts) / options.seconds
    print(f"{options.idle} idle nodes beside {options.tasks} tasks: {rate:.0f} requests a second")
    print(f"the last one made {sum(moment < 0 for moment in times[-1])} in its first {SETTLING_SECONDS} s")


if __name__ == "__main__":
    main()
