"""`gpuseat queue suspend` and `resume`, on the stand-in driver."""

import shlex
import shutil
import time
from pathlib import Path

import pytest
from contention import USERS, as_user, open_to_users
from reservations import attempt, await_state, entry_of, gpus_of, jobs, needs_root, queue, request, submit
from sandbox import (
    APP,
    FAKES,
    GPUSEAT,
    assert_refused,
    reports,
    unless_sanitized,
    wait_until,
    with_time_enough,
)

RUNNING, LOCKED, IN_HOST_MEMORY, FAILED = "0", "1", "2", "3"


@pytest.fixture(autouse=True)
def two_gpus(box):
    box.use_driver(2)
    box.env["FAKE_CUDA_PROCESSES"] = str(box.path / "cuda")


def start_job(box, *flags):
    """A script with two CUDA programs on GPU 1. Returns its id and their pids."""
    first = request(box, 1)
    app = shlex.join([*APP, "until=go"])
    job = submit(box, *flags, "--", "sh", "-c", f"{app} & {app}; wait")
    assert wait_until(lambda: len(reports(box.succeed("queue", "log", job))) == 2 or jobs(box)[job]["ended"])
    first.kill()
    pids = [report["pid"] for report in reports(box.succeed("queue", "log", job))]
    for pid in pids:
        box.write(f"cuda/{pid}", RUNNING)
    return job, pids


def cuda_states(box, pids):
    return [(box.path / f"cuda/{pid}").read_text()[0] for pid in pids]


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def test_a_suspended_job_frees_its_card_and_goes_on_with_the_same_one(box):
    job, pids = start_job(box)
    box.succeed("queue", "suspend", job)
    assert cuda_states(box, pids) == [IN_HOST_MEMORY] * 2
    assert wait_until(lambda: is_stopped(box.pid_of("sh")))
    assert [(one["id"], one["suspended"]) for one in queue(box)["waiters"]] == [(job, True)]
    other = request(box, 1, "--gpus=1")
    assert gpus_of(other) == "1"

    resume = box.start([GPUSEAT, "queue", "resume", job])
    assert wait_until(lambda: "GPU 1 held by" in queue(box)["waiters"][0]["reason"])
    assert (resume.poll(), cuda_states(box, pids)) == (None, [IN_HOST_MEMORY] * 2)
    other.kill()
    assert (resume.wait(60), cuda_states(box, pids)) == (0, [RUNNING] * 2)
    assert_refused(attempt(box, 1, "--gpus=1"), job)
    box.succeed("queue", "suspend", job)
    box.succeed("queue", "resume", job)
    box.release()
    box.succeed("queue", "wait", job)
    box.assert_clean()


def test_suspended_time_does_not_count_against_the_limit(box):
    def outlasts_its_limit(scale):
        job, _ = start_job(box, f"--time-limit={2 * scale}s")
        if box.gpuseat("queue", "suspend", job).returncode != 0:
            return False
        time.sleep(2 * scale)
        box.succeed("queue", "resume", job)
        await_state(box, job, "timeout")
        return True

    with_time_enough(outlasts_its_limit)


@pytest.mark.parametrize(
    ("flags", "load", "second_process", "word"),
    [
        (["--mps=on"], "", "0", "under MPS"),
        ([], "memory=99000000", "0", "host memory"),
        ([], "memory=16300", "0", "might not fit"),
        ([], "", "0 1 801", "cannot move"),
        ([], "", "0 1 600", "does not finish"),
        ([], "", "0 2 2", "too little memory"),
    ],
)
def test_a_refusal_leaves_the_job_running(box, flags, load, second_process, word):
    job, pids = start_job(box, *flags)
    box.set_load("", load)
    box.write(f"cuda/{max(pids)}", second_process)
    assert_refused(box.gpuseat("queue", "suspend", job), word)
    assert cuda_states(box, pids) == [RUNNING] * 2
    assert job in [one["id"] for one in queue(box)["holders"]]
    box.release()
    box.succeed("queue", "wait", job)


def test_an_old_driver_is_named(box):
    # Any library without the calls will do.
    box.write("old/libcuda.so.1", (FAKES / "libnvidia-ml.so.1").read_bytes())
    box.env["LD_LIBRARY_PATH"] = f"{box.path}/old:{FAKES}"
    job, _ = start_job(box)
    assert_refused(box.gpuseat("queue", "suspend", job), "570")


def test_a_job_is_restored_only_when_its_memory_is_there(box):
    job, pids = start_job(box)
    box.set_load("", f"memory=7000 process={pids[0]}:3000 process={pids[1]}:4000")
    box.succeed("queue", "suspend", job)
    # Memory that no listed process accounts for, with room for one of the two, and then with no margin.
    box.set_load("", "memory=12000")
    resume = box.start([GPUSEAT, "queue", "resume", job])
    for used in (12000, 9300):
        box.set_load("", f"memory={used}")
        reason = f"GPU 1 left with {16384 - used} MiB, where the job needs 7128 MiB"
        assert wait_until(lambda reason=reason: reason in queue(box)["waiters"][0]["reason"])
        assert (resume.poll(), cuda_states(box, pids)) == (None, [IN_HOST_MEMORY] * 2)
    box.set_load("", "memory=9256")
    assert (resume.wait(60), cuda_states(box, pids)) == (0, [RUNNING] * 2)
    box.release()
    box.succeed("queue", "wait", job)


@unless_sanitized
def test_the_stand_in_loses_a_process_that_is_restored_without_room(box):
    box.write("cuda/7", LOCKED)
    box.set_load("memory=16000 process=7:1000", "")
    script = (
        "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuCheckpointProcessCheckpoint(7, None); "
        "first = cuda.cuCheckpointProcessRestore(7, None); open('load', 'w').close(); "
        "print(first, cuda.cuCheckpointProcessRestore(7, None))"
    )
    assert box.call(["/usr/bin/python3", "-c", script]).stdout == "2 304\n"


@pytest.mark.parametrize("state", ["2 1 2", FAILED], ids=["the restore fails", "it has failed before"])
def test_a_process_that_the_driver_lost_is_reported_and_the_card_is_free(box, state):
    job, pids = start_job(box)
    box.succeed("queue", "suspend", job)
    box.write(f"cuda/{max(pids)}", state)
    for verb in ("resume", "resume", "suspend"):
        assert_refused(box.gpuseat("queue", verb, job), f"lost process {max(pids)} for good", "queue cancel")
    assert cuda_states(box, sorted(pids)) == [IN_HOST_MEMORY, FAILED]
    assert "lost process" in queue(box)["waiters"][0]["reason"]
    assert attempt(box, 2).returncode == 0
    box.succeed("queue", "cancel", job)
    await_state(box, job, "cancelled")


def test_a_process_that_has_failed_is_not_suspended(box):
    job, pids = start_job(box)
    box.write(f"cuda/{max(pids)}", FAILED)
    assert_refused(box.gpuseat("queue", "suspend", job), "FAILED")
    assert cuda_states(box, sorted(pids)) == [RUNNING, FAILED]


def test_a_suspended_job_can_be_cancelled_and_a_waiting_one_not_suspended(box):
    job, _ = start_job(box)
    assert_refused(box.gpuseat("queue", "resume", job), "not suspended")
    waiter = request(box, 2)
    assert_refused(box.gpuseat("queue", "suspend", entry_of(box, waiter)["id"]), "not running")
    box.succeed("queue", "suspend", job)
    assert gpus_of(waiter) == "0,1"
    box.succeed("queue", "cancel", job)
    await_state(box, job, "cancelled")
    waiter.kill()
    box.assert_clean()


@needs_root
def test_only_the_owner_may_ask(box):
    gpuseat = open_to_users(box)
    shutil.copy(FAKES / "libcuda.so.1", box.path)
    holder = request(box, 1, gpuseat=gpuseat, **as_user(USERS[0]))
    name = entry_of(box, holder)["id"]
    for words in (["suspend", name], ["resume", name], ["priority", name, 0], ["extend", name, "1h"]):
        assert_refused(box.call([gpuseat, "queue", *words], **as_user(USERS[1])), "another user's")
    assert box.call([gpuseat, "queue", "suspend", name], **as_user(USERS[0])).returncode == 0
