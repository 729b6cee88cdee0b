"""Many requests from several users compete for a few cards, and some are killed."""

import contextlib
import os
import random
import shutil
import signal
import time

from sandbox import BUILD, GPUSEAT

USERS = [61001, 61002, 61003]
# Each holder locks a file for each of its cards; one that finds a lock taken has a second holder.
HOLDER = """fd=3; for gpu in ${GPUSEAT_SEAT_GPUS//,/ }; do
  eval "exec $fd<card$gpu"; flock -n $fd || exit 99; fd=$((fd + 1)); done; exec sleep 0.02"""


def open_to_users(box):
    """The checkout may be closed to them."""
    box.path.chmod(0o1777)
    (box.path / "reserve").mkdir(exist_ok=True)
    (box.path / "reserve").chmod(0o1777)
    box.env["LD_LIBRARY_PATH"] = str(box.path)
    shutil.copy(BUILD / "tests/fakes/libnvidia-ml.so.1", box.path)
    return shutil.copy(GPUSEAT, box.path / "gpuseat")


def as_user(user, *groups):
    return {"user": user, "group": user, "extra_groups": groups, "umask": 0o077}


def compete(box, requests, gpus=4, seed=1):
    """The statuses of the requests that were spared and of those that were not, and the guards killed."""
    chance = random.Random(seed)
    box.use_driver(gpus)
    gpuseat = open_to_users(box)
    for gpu in range(gpus):
        box.write(f"card{gpu}", "")
    started, hit = [], set()
    for _ in range(requests):
        count = chance.choice([1, 1, 1, 2, 3, gpus])
        command = [gpuseat, "run", "--reserve", count, "--", "bash", "-c", HOLDER]
        started.append(box.start(command, stdout=None, stderr=None, **as_user(chance.choice(USERS))))
        time.sleep(chance.uniform(0, 0.01))
        if chance.random() < 0.15:
            hit.add(victim := chance.choice([one for one in started if one.poll() is None] or started))
            victim.kill()
        if chance.random() < 0.05:
            for pid, name in box.processes().items():
                if name == "gpuseat-guard" and chance.random() < 0.05:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                        hit.add(pid)
    statuses = [(one in hit, one.wait(120)) for one in started]
    guards = sum(isinstance(one, int) for one in hit)
    return (
        [status for was_hit, status in statuses if not was_hit],
        [s for was_hit, s in statuses if was_hit],
        guards,
    )
