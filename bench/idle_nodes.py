#!/usr/bin/env python3
"""The end of a campaign: what nodes with nothing to do ask of the shared file system. It needs strace.

One copy of a batch has started all tasks, which sleep. The other copies, each told that it is a node of the
same Slurm step, wait for them. Every system call that names the journal or the task file counts as a request.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import GPUSEAT, output, wait_until

# They ask ever more rarely at first.
SETTLING_SECONDS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=4000)
    parser.add_argument("--idle", type=int, default=250)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    nodes = options.idle + 1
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

        start(0, options.tasks, [])
        running = [GPUSEAT, "batch", "--count=running", tasks]
        if not wait_until(lambda: output(running) == f"{options.tasks}\n", 600):
            raise SystemExit("the tasks did not all start; raise `ulimit -n` and `ulimit -u`")
        for node in range(1, nodes):
            trace = ["-e", "trace=%file,%desc", "-o", f"{directory}/calls-{node}"]
            start(node, 1, ["strace", "--daemonize", "-ttt", "-y", *trace])
        began = time.time() + SETTLING_SECONDS
        time.sleep(SETTLING_SECONDS + options.seconds + 1)
        counts = [
            sum(
                tasks.name in line and 0 <= float(line.split()[0]) - began < options.seconds
                for line in calls.read_text().splitlines()
            )
            for calls in Path(directory).glob("calls-*")
        ]
    if len(counts) < options.idle or min(counts) == 0:
        raise SystemExit("some copies were not waiting")
    rate = sum(counts) / options.seconds
    print(f"{options.idle} idle nodes beside {options.tasks} tasks: {rate:.0f} requests a second")


if __name__ == "__main__":
    main()
