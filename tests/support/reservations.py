"""Requests for cards, and what `gpuseat queue` says of them."""

import json
import os
import re
import select

import pytest
from sandbox import GPUSEAT, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be several users")


def queue(box):
    return json.loads(box.succeed("queue", "--json"))


def entry_of(box, process):
    listed = queue(box)
    return next((one for one in listed["holders"] + listed["waiters"] if one["pid"] == process.pid), None)


def request(box, count, *flags, gpuseat=GPUSEAT, **options):
    """One that prints its GPUs and then holds them until it is killed. Returns once it holds or waits."""
    program = ["sh", "-c", "echo $GPUSEAT_SEAT_GPUS; exec sleep 600"]
    process = box.start([gpuseat, "run", "--reserve", count, *flags, "--", *program], **options)
    # It is listed before it has looked at the cards. By its first line, which stays unread, it has decided.
    assert select.select([process.stdout, process.stderr], [], [], 60)[0], queue(box)
    assert wait_until(lambda: entry_of(box, process)), process.communicate(timeout=1)
    return process


def gpus_of(process):
    return process.stdout.readline().strip()


def without_notes_of_turn(said):
    """Requests that come together take turns, and on a busy machine that lasts long enough to be noted."""
    note = r"gpuseat: (\S+ )?note: request \w+ waits for [^:]+: (behind [\w, ]+|about to start)\n"
    return re.sub(note, "", said)


def attempt(box, count, *flags, gpuseat=GPUSEAT, **options):
    program = ["printenv", "GPUSEAT_SEAT_GPUS"]
    return box.call([gpuseat, "run", "--reserve", count, "--no-wait", *flags, "--", *program], **options)


def submit(box, *arguments, **options):
    return box.succeed("submit", *arguments, **options).strip()


def jobs(box):
    return {job["id"]: job for job in json.loads(box.succeed("queue", "history", "--json"))["jobs"]}


def await_state(box, job, state):
    assert wait_until(lambda: jobs(box)[job]["state"] == state), jobs(box)[job]
