"""Without pidfd, gpuseat's helpers have to look from time to time whether a process has ended."""

import json
import signal
import time

import pytest
from kernel import holds_pidfd, sleeps, without_pidfd
from sandbox import APP, GPUSEAT, read_until, reports, wait_until


@pytest.fixture(autouse=True)
def one_gpu(box):
    box.use_driver(1)


def start(box, *arguments):
    return box.start([GPUSEAT, "run", *arguments], preexec_fn=without_pidfd)


def test_mps_and_the_recorder_end_with_their_ranks(box):
    job = start(box, "-n2", "--report=rep", "--", *APP, "until=go")
    ranks = reports(job.stdout.readline() + job.stdout.readline())
    assert [rank["state"] for rank in ranks] == ["ACTIVE"] * 2
    assert not any(map(holds_pidfd, box.processes()))
    box.release()
    assert job.wait() == 0
    box.assert_clean()
    assert json.loads(box.succeed("report", "--json", "rep"))["seats"] == 2
    assert "\nend\t" in next(box.path.glob("rep/*.recording")).read_text()


def test_a_card_passes_to_the_next_waiter(box):
    holder = start(box, "--reserve=1", "--", *APP, "until=go")
    assert reports(holder.stdout.readline())
    waiter = start(box, "--reserve=1", "--", "true")
    read_until(waiter.stderr, "waits for 1 GPU")
    holder.kill()
    assert waiter.wait(300) == 0
    box.assert_clean()


def test_the_time_limit_holds(box):
    job = start(box, "--time-limit=1s", "--", "sleep", 600)
    assert job.wait(300) == 128 + signal.SIGTERM
    assert "the time limit" in job.stderr.read()
    box.assert_clean()


@pytest.mark.parametrize(
    ("flag", "helper"), [("--report=rep", "gpuseat-report"), ("--time-limit=1h", "gpuseat-guard")]
)
def test_a_long_wait_takes_few_looks(box, flag, helper):
    start(box, flag, "--", "sleep", 600)
    pid = box.pid_of(helper)

    def looks_a_second():
        began, before = time.monotonic(), sleeps(pid)
        assert wait_until(lambda: sleeps(pid) > before + 10)
        return (sleeps(pid) - before) / (time.monotonic() - began)

    # They are many at first, and a busy machine only makes them fewer.
    assert wait_until(lambda: looks_a_second() < 20)
