"""`gpuseat batch` after kills, edits, full disks and faulted MPS servers."""

import collections
import json
import os
import random
import resource
import shutil
import signal
import time

import pytest
from make_node import gpu_uuid
from sandbox import GPUSEAT, ROOT, SANITIZED, assert_refused, read_until, wait_until
from tasks import PROGRAM, logs, results, seated, until_lines, write_tasks


def lines_of(box, name):
    path = box.path / name
    return path.read_text().split() if path.exists() else []


def states(batch):
    return [task["state"] for task in batch["tasks"]]


def test_only_unfinished_tasks_run_after_an_edit(box):
    write_tasks(box, ["echo a >> ran", "echo b >> ran; echo B", "echo b >> ran; echo B"])
    results(box, "--slots", 1)
    write_tasks(box, ["echo new >> ran; echo N", *["echo b >> ran; echo B"] * 3])
    assert logs(box, results(box, "--slots", 1)) == ["N\n", "B\n", "B\n", "B\n"]
    assert lines_of(box, "ran") == ["a", "b", "b", "new", "b"]
    results(box, "--fresh")
    assert len(lines_of(box, "ran")) == 9
    assert (box.path / "tasks.gpuseat/journal.old").exists()


def test_a_second_batch_is_refused(box):
    write_tasks(box, [f"{PROGRAM} until=go"])
    first = box.start([GPUSEAT, "batch", "tasks"])
    assert wait_until(lambda: results(box, "--status")["running"] == 1)
    assert_refused(box.gpuseat("batch", "--fresh", "tasks"), "another batch")
    box.release()
    assert first.wait(20) == 0


def test_a_hundred_kills(box):
    # Under a sanitizer, each start takes ten times as long.
    slots, count, kills, chance = 3, *((300, 20) if SANITIZED else (1500, 100)), random.Random(4)
    # flock fails if the same task is running.
    write_tasks(box, [f"echo {id} >> ran; flock -n -E 77 lock-{id} sleep 0.002" for id in range(count)])
    done_at = []
    for _ in range(kills):
        before = len(lines_of(box, "ran"))
        batch = box.start([GPUSEAT, "batch", "--mps", "off", "--slots", slots, "tasks"])
        time.sleep(chance.uniform(0, 0.04))
        batch.kill()
        batch.communicate()
        done = {str(task["id"] - 1) for task in results(box, "--status")["tasks"] if task["state"] == "done"}
        assert not done_at or not done_at[-1] & set(lines_of(box, "ran")[before:]), (
            "a finished task ran again"
        )
        done_at.append(done)
    assert results(box, "--mps", "off", "--slots", slots)["done"] == count
    runs = collections.Counter(lines_of(box, "ran"))
    assert len(runs) == count
    assert runs.total() <= count + kills * slots
    box.assert_clean()


def test_tasks_end_with_a_killed_batch_in_the_safe_order(box):
    write_tasks(box, [f"{PROGRAM} until=go"] * 2)
    batch = box.start([GPUSEAT, "batch", "--slots", 2, "tasks"])
    assert wait_until(lambda: len(box.events("client")) == 2)
    batch.kill()
    box.assert_clean()
    assert len(box.terminated()) == 2
    assert states(results(box, "--status")) == ["stopped", "stopped"]


def test_a_task_that_outlives_its_batch_is_waited_for(box):
    write_tasks(
        box, [f"(trap '' TERM; setsid -w sh -c 'echo in >> ran; {PROGRAM} until=go; echo out >> ran')"]
    )
    first = box.start([GPUSEAT, "batch", "tasks"])
    assert wait_until(lambda: lines_of(box, "ran"))
    first.kill()
    first.wait()
    second = box.start([GPUSEAT, "batch", "tasks"])
    assert "still running from a batch that was killed" in second.stderr.readline()
    box.release()
    assert second.wait(20) == 0
    assert lines_of(box, "ran") == ["in", "out", "in", "out"]


@pytest.mark.parametrize(
    ("number", "expected"), [(signal.SIGUSR1, "done"), (signal.SIGUSR2, "done"), (signal.SIGTERM, "stopped")]
)
def test_the_schedulers_signals(box, number, expected):
    write_tasks(box, [f"touch began; {PROGRAM} until=go", "true"])
    batch = box.start([GPUSEAT, "batch", "--json", "--slots", 1, "tasks"])
    assert wait_until((box.path / "began").exists)
    batch.send_signal(number)
    assert batch.stderr.readline()
    box.release()
    assert states(json.loads(batch.stdout.read())) == [expected, "pending"]
    assert batch.wait() == 1
    assert results(box)["done"] == 2


def test_a_full_disk_loses_nothing(box):
    write_tasks(box, [f"touch ran-{id}" for id in range(60)])
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))  # noqa: E731
    result = box.gpuseat("batch", "--slots", 1, "tasks", preexec_fn=full)
    assert_refused(result, "cannot write 'tasks.gpuseat/journal'", "same command again")
    assert 0 < results(box, "--status")["done"] < 60
    batch = results(box)
    assert len(list(box.path.glob("ran-*"))) == 60
    assert sum(task["attempts"] for task in batch["tasks"]) <= 61


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"format":"gpuseat-journal","version":99}\nx\n', "newer"), ("notes\n", "no gpuseat-journal file")],
)
def test_a_foreign_journal_is_refused_untouched(box, content, cause):
    write_tasks(box, ["true"])
    box.write("tasks.gpuseat/journal", content)
    assert_refused(box.gpuseat("batch", "--fresh", "tasks"), cause)
    assert [path.read_text() for path in (box.path / "tasks.gpuseat").iterdir()] == [content]


def test_the_journal_of_version_1_opens(box):
    shutil.copytree(ROOT / "tests/samples/journal-v1", box.path, dirs_exist_ok=True)
    batch = results(box, "--status")
    assert states(batch) == ["done", "done", "failed", "timeout", "stopped", "pending"]
    failed = batch["tasks"][2]
    assert (failed["status"], failed["attempts"], failed["host"], failed["gpus"]) == (3, 2, "n1", "0")
    assert [task["attempts"] for task in results(box, status=1)["tasks"]] == [1, 1, 2, 1, 2, 1]


def run_with_a_fault(box, tasks, *flags):
    """The results, and what was said after the fault. The other tasks wait until that has been noticed."""
    write_tasks(box, tasks)
    batch = box.start([GPUSEAT, "batch", "--json", *flags, "tasks"])
    notice = read_until(batch.stderr, "faulted under")
    box.release()
    said = notice + batch.stderr.read()
    found = json.loads(batch.stdout.read())
    assert batch.wait() == 1
    return found, said


def fault(clients, blame=False):
    """Faults the stand-in server once the others are clients, as a bad memory access would."""
    wait = until_lines(clients, "client", "journal")
    variables = '/proc/$(cat "$CUDA_MPS_PIPE_DIRECTORY"/*.pid)/environ'
    logs = f"$(sed -zn s/^CUDA_MPS_LOG_DIRECTORY=//p {variables})"
    note = f'echo "[2026-01-01 Server 1] The fault was triggered by client $BASHPID." >> {logs}/server.log; '
    return f'{wait}; {note if blame else ""}touch "$CUDA_MPS_PIPE_DIRECTORY/fault"; exit 1'


@pytest.mark.parametrize("blame", [False, True])
def test_a_fault_is_traced_to_its_culprit(box, blame):
    victim = f"{PROGRAM} until=go"
    batch, said = run_with_a_fault(box, [victim, fault(2, blame), victim, victim], "--slots", 3)
    assert states(batch) == ["done", "fault", "done", "done"]
    assert f"{'1 suspect' if blame else '3 suspects'} alone" in said
    assert "task 2" in next(line for line in said.splitlines() if "culprit" in line)
    assert len(box.events("server")) == 3
    box.assert_clean()


def test_a_fault_on_one_gpu_leaves_the_other_alone(box):
    box.use_gpus(2)
    batch, _ = run_with_a_fault(box, [fault(3), *[f"{PROGRAM} until=go"] * 3], "--per-gpu", 2)
    assert [task["attempts"] for task in batch["tasks"] if task["gpus"] == "1"] == [1, 1]


def two_rounds(box, *flags):
    """A batch whose first two tasks are clients now, with two more to come."""
    write_tasks(box, [f"{PROGRAM} until=go"] * 4)
    batch = box.start([GPUSEAT, "batch", "--json", "--mps=on", "--slots=2", *flags, "tasks"])
    assert wait_until(lambda: len(box.events("client")) == 2)
    # The daemon notes a client before it answers, and the client prints once it has the answer.
    directory = box.path / "tasks.gpuseat/logs"
    assert wait_until(lambda: sum("ACTIVE" in log.read_text() for log in directory.rglob("*.log")) == 2)
    return batch


def assert_all_ran_once_as_clients(box, batch):
    box.release()
    found = json.loads(batch.communicate(timeout=60)[0])
    assert [(task["state"], task["attempts"]) for task in found["tasks"]] == [("done", 1)] * 4
    assert [task["state"] for task in seated(box, found)] == ["ACTIVE"] * 4
    box.assert_clean()


def test_a_dead_daemon_is_replaced_before_another_task_starts(box):
    batch = two_rounds(box)
    os.kill(int(box.events("daemon")[0][1]), signal.SIGKILL)
    read_until(batch.stderr, "has died")
    assert_all_ran_once_as_clients(box, batch)
    assert len(box.events("daemon")) == 2


def test_a_cleaner_of_the_runtime_directory_disturbs_no_task(box):
    batch = two_rounds(box)
    box.call(["rm", "-rf", box.runtime])
    assert_all_ran_once_as_clients(box, batch)
    assert len(box.events("daemon")) == 1


def test_the_tasks_of_a_lost_card_run_elsewhere_unblamed(box):
    box.use_driver(2)
    write_tasks(box, [f"[ $GPUSEAT_SEAT_GPUS = 1 ] || {{ echo {gpu_uuid(0)} lost=1 > load; false; }}"] * 6)
    result = box.gpuseat("batch", "--json", "--per-gpu=1", "tasks")
    assert (result.returncode, result.stderr.count("has lost GPU 0")) == (0, 1)
    assert {task["gpus"] for task in json.loads(result.stdout)["tasks"]} == {"1"}


def test_a_rerun_straight_after_a_kill_is_never_refused(box):
    write_tasks(box, ["echo >> began; sleep 600"] * 4)
    for round in range(1, 16):
        batch = box.start([GPUSEAT, "batch", "--slots=2", "--mps=off", "tasks"])
        assert wait_until(lambda: batch.poll() or (box.path / "began").exists()) is True, round  # noqa: B023
        batch.kill()
        batch.wait()
        (box.path / "began").unlink()
    box.assert_clean()
