#!/usr/bin/env python3
"""What 10,000 waiting jobs of one user cost, beside task-spooler's, and whether kills lose any.

An argument gives another number of jobs. task-spooler takes about a thousand at most, so it gets 500.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from common import DESCRIBED_NODE, GPUSEAT, Env, output, own_runtime, seconds_of, wait_until

SUBMIT = [GPUSEAT, "submit", "--gpus=0", *DESCRIBED_NODE, "--"]
JOB = 'echo "$0" >> "$GPUSEAT_RUNTIME_DIR/order"'
GATE = ["sh", "-c", 'read line < "$GPUSEAT_RUNTIME_DIR/gate"']


def processes(place: str) -> dict[int, tuple[str, float]]:
    """The name and the MB of each that has this runtime directory. Shared pages are divided among them."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"GPUSEAT_RUNTIME_DIR={place}\0".encode() in (process / "environ").read_bytes():
                size = re.findall(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
                found[int(process.name)] = ((process / "comm").read_text().strip(), int(size[0]) / 1000)
    return found


def fill(name: str, submit: list[str], count: int, env: Env) -> None:
    place = env["GPUSEAT_RUNTIME_DIR"]
    os.mkfifo(f"{place}/gate")
    began = time.monotonic()
    for command in [GATE, *(["sh", "-c", JOB, str(number)] for number in range(count))]:
        subprocess.run([*submit, *command], env={**os.environ, **env}, stdout=subprocess.DEVNULL, check=True)
    seconds = time.monotonic() - began
    found = processes(place)
    print(
        f"{name}: {count} jobs behind a running one in {seconds:.1f} s; "
        f"{len(found)} processes and {sum(size for _, size in found.values()):.0f} MB"
    )


def kill_and_await_successor(place: str, name: str) -> None:
    def named(wanted: str) -> list[int]:
        return [pid for pid, (found, _) in processes(place).items() if found == wanted]

    (standby,) = named("gpuseat-standby")
    os.kill(named(name)[0], signal.SIGKILL)
    if not wait_until(lambda: named("gpuseat-standby") not in ([], [standby])):
        raise SystemExit(f"nothing took the place of {name}")


def with_gpuseat(count: int) -> None:
    with own_runtime() as runtime:
        place = runtime["GPUSEAT_RUNTIME_DIR"]
        env = {**runtime, "XDG_STATE_HOME": place}
        try:
            fill("gpuseat", SUBMIT, count, env)
            for name in ("gpuseat-queue", "gpuseat-standby"):
                kill_and_await_successor(place, name)
            seconds = seconds_of([GPUSEAT, "queue"], env)
            listed = len(json.loads(output([GPUSEAT, "queue", "--json"], env))["waiters"])
            print(f"after a kill of each of the two, `queue` lists {listed} in {seconds:.1f} s")
            began = time.monotonic()
            Path(place, "gate").write_text("\n")
            output([GPUSEAT, "queue", "wait"], env)
            ran = Path(place, "order").read_text().split()
            if ran != [str(number) for number in range(count)]:
                raise SystemExit(f"{len(ran)} ran, or not in their order")
            print(f"all ran once and in order, in {time.monotonic() - began:.0f} s")
        finally:
            output([GPUSEAT, "queue", "cancel", "--all"], env)


def with_tsp() -> None:
    with own_runtime() as runtime:
        place = runtime["GPUSEAT_RUNTIME_DIR"]
        env = {**runtime, "TMPDIR": place, "TS_SOCKET": f"{place}/tsp"}
        try:
            fill("tsp", ["tsp"], 500, env)
            Path(place, "gate").write_text("\n")
            output(["tsp", "-w"], env)
        finally:
            output(["tsp", "-K"], env)


if __name__ == "__main__":
    with_tsp()
    with_gpuseat(int(sys.argv[1]) if sys.argv[1:] else 10000)
