"""Requests for cards, and what `gpuseat queue` says of them."""

import json
import os

import pytest
from sandbox import GPUSEAT, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be several users")


def queue(box):
    return json.loads(box.succeed("queue", "--json"))


def entry_of(box, process):
    listed = queue(box)
    return next((one for one in listed["holders"] + listed["waiters"] if one["pid"] == process.pid), None)


def request(box, count, *flags, gpuseat=GPUSEAT, **options):
    """One that prints its GPUs and then holds them until it is killed."""
    program = ["sh", "-c", "echo $GPUSEAT_SEAT_GPUS; exec sleep 600"]
    process = box.start([gpuseat, "run", "--reserve", count, *flags, "--", *program], **options)
    assert wait_until(lambda: entry_of(box, process)), process.communicate(timeout=1)
    return process


def gpus_of(process):
    return process.stdout.readline().strip()


def attempt(box, count, *flags, gpuseat=GPUSEAT, **options):
    program = ["printenv", "GPUSEAT_SEAT_GPUS"]
    return box.call([gpuseat, "run", "--reserve", count, "--no-wait", *flags, "--", *program], **options)


def submit(box, *arguments, **options):
    return box.succeed("submit", *arguments, **options).strip()


def jobs(box):
    return {job["id"]: job for job in json.loads(box.succeed("queue", "history", "--json"))["jobs"]}


def await_state(box, job, state):
    assert wait_until(lambda: jobs(box)[job]["state"] == state), jobs(box)[job]
