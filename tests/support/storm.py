"""Launches on the stand-ins with racing ranks, early exits, SIGKILL and daemons that fail."""

import contextlib
import os
import random
import signal
import time

from sandbox import APP, GPUSEAT, as_rank, reports

KINDS = (
    ["race"] * 6
    + ["early exit"] * 4
    + ["killed ranks"] * 5
    + ["killed daemon"] * 2
    + ["dies", "mute", "initializing"]
)


def kill_daemons(box):
    running = box.processes()
    for pid in {int(event[1]) for event in box.events("daemon")} & running.keys():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def launch(box, chance):
    """One launch, whose ranks meet the previous one's keepers as those retire. Returns its kind."""
    kind = chance.choice(KINDS)
    fails = kind in ("dies", "mute")
    env = {"FAKE_MPS": kind, "GPUSEAT_MPS_TIMEOUT": "200ms" if kind == "mute" else "20s"}
    if fails:
        box.assert_clean()
    size = chance.randint(2, 5)
    processes = []
    for rank in chance.sample(range(size), size if chance.random() < 0.8 else 1):
        program = ["false"] if kind == "early exit" and chance.random() < 0.6 else APP
        processes.append(
            box.start([GPUSEAT, "run", "--mps", "on", "--", *program], env | as_rank(rank, size))
        )
        time.sleep(chance.choice([0, 0, 0.002, 0.02]))
    time.sleep(chance.random() * 0.02)
    if kind == "killed daemon":
        kill_daemons(box)
    for process in processes:
        if kind == "killed ranks" and chance.random() < 0.7:
            process.kill()
    for process in processes:
        output, errors = process.communicate(timeout=60)
        ran = reports(output)
        if fails:
            assert (process.returncode, ran) == (125, []), errors
        elif kind != "killed daemon":
            assert process.returncode in (0, 1, -signal.SIGKILL), errors
            assert all(rank["state"] == "ACTIVE" for rank in ran), (kind, ran)
    if fails or kind in ("killed daemon", "initializing"):
        box.assert_clean()
    return kind


def storm(box, launches, seed):
    box.use_gpus(2)
    chance = random.Random(seed)
    kinds = [launch(box, chance) for _ in range(launches)]
    box.assert_clean()
    return kinds
