"""Batches that are fed and steered while they run."""

import contextlib
import csv
import io
import json
import os
import random
import shutil
import signal
import time
from collections import Counter

import pytest
from sandbox import GPUSEAT, ROOT, assert_refused, wait_until
from tasks import results, write_tasks

JOURNAL = "--journal=tasks.gpuseat"
HOLD = "touch began; until [ -e go ]; do sleep 0.02; done"


def lines(box, name="ran"):
    path = box.path / name
    return path.read_text().splitlines() if path.exists() else []


def write_script(box, text, first="#!/bin/bash"):
    box.write("tasks", f"{first}\n{text}\n")


def start_held(box, *flags):
    batch = box.start([GPUSEAT, "batch", *flags, "tasks"])
    assert wait_until((box.path / "began").exists)
    return batch


def states(box):
    return [
        task["state"] for task in json.loads(box.succeed("batch", "--status", "--json", JOURNAL))["tasks"]
    ]


def test_a_script_runs_once_as_bash_runs_it_and_a_rerun_skips_what_is_done(box):
    write_script(
        box,
        """trap 'echo end >> "$HOME/script"' EXIT
        for word; do
          i=$((i + 1)); mkdir -p "d$i"; cd "d$i"
          export WORD=$word
          gpuseat add -- sh -c 'echo "${PWD#"$HOME"} $WORD $1" >> "$HOME/ran"' - '$(not run) {x}'
        done""",
    )
    box.succeed("batch", "tasks", "a b", "--", "--c")
    expected = ["/d1 a b $(not run) {x}", "/d1/d2 --c $(not run) {x}"]
    assert (sorted(lines(box)), lines(box, "script")) == (expected, ["end"])
    box.succeed("batch", "tasks", "a b", "--", "--c", "e")
    assert lines(box)[2:] == ["/d1/d2/d3 e $(not run) {x}"]
    box.assert_clean()


def test_a_script_may_be_in_another_language(box):
    write_script(box, "import os\nos.system('gpuseat add -- touch made')", "#!/usr/bin/env python3")
    assert [task["command"] for task in results(box)["tasks"]] == ["touch made"]
    assert (box.path / "made").exists()


def test_equal_tasks_are_as_many_as_were_added(box):
    write_script(box, "for i in 1 2 3; do gpuseat add -- sh -c 'echo x >> ran'; done")
    for _ in range(2):
        box.succeed("batch", "tasks")
        assert lines(box) == ["x"] * 3


def test_a_failure_stops_a_script_at_its_wait_and_later_tasks_follow_the_repair(box):
    write_script(
        box,
        """set -e
        gpuseat add -- sh -c 'sleep 0.2; cat input >> ran'
        gpuseat add --wait
        gpuseat add -- sh -c 'echo second >> ran'""",
    )
    result = box.gpuseat("batch", "tasks")
    assert (result.returncode, lines(box)) == (1, []) and "did not succeed" in result.stderr
    box.write("input", "first\n")
    box.succeed("batch", "--retry-failed", "tasks")
    assert lines(box) == ["first", "second"]


def test_a_script_that_fails_fails_the_batch_after_its_tasks(box):
    write_script(box, "gpuseat add -- sh -c 'sleep 0.2; echo x >> ran'; exit 3")
    result = box.gpuseat("batch", "tasks")
    assert (result.returncode, lines(box)) == (1, ["x"]) and "script failed with status 3" in result.stderr


def test_a_task_that_can_never_start_does_not_leave_its_script_waiting(box):
    write_script(box, "gpuseat add --wait gpus=2 -- true; echo $? > ran")
    assert (box.gpuseat("batch", "tasks").returncode, lines(box)) == (1, ["1"])


def test_needs_are_stated_by_words_or_options(box):
    box.use_gpus(2)
    show = "sh -c 'echo $0 $CUDA_VISIBLE_DEVICES >> ran'"
    write_script(box, f"gpuseat add gpus=0 -- {show} none\ngpuseat add --task-gpus 2 -- {show} both")
    box.succeed("batch", "tasks")
    both, none = sorted(lines(box))
    assert (both.count(","), none) == (1, "none")


def test_ctrl_c_stops_the_script_and_its_tasks(box):
    write_script(box, f"gpuseat add -- sh -c '{HOLD}'\ngpuseat add --wait\ntouch after")
    batch = start_held(box)
    batch.send_signal(signal.SIGINT)
    assert batch.wait() != 0 and not (box.path / "after").exists()
    box.assert_clean()
    box.release()
    box.succeed("batch", "tasks")
    assert (box.path / "after").exists()


@pytest.mark.parametrize(
    ("words", "cause", "status"),
    [
        (["--", "true"], "no batch to add to", 125),
        (["--journal=nowhere", "--", "true"], "no journal", 125),
        ([JOURNAL], "no program is named", 125),
        ([JOURNAL, "gpu=1", "--", "true"], "gpu", 125),
        ([JOURNAL, "--task-mem=much", "--", "true"], "--task-mem", 125),
        ([JOURNAL, "--", "env", "CUDA_VISIBLE_DEVICES=0", "true"], "would leave the GPU", 125),
        ([JOURNAL, "--", "no-such-program"], "cannot find", 127),
    ],
)
def test_bad_additions_are_refused(box, words, cause, status):
    write_tasks(box, ["true"])
    box.succeed("batch", "tasks")
    assert_refused(box.gpuseat("add", *words), cause, status=status)
    assert states(box) == ["done"]


def test_a_running_batch_takes_tasks_from_another_terminal_and_from_its_file(box):
    write_tasks(box, [HOLD])
    batch = start_held(box, "--slots=2")
    (box.path / "sub").mkdir()
    add = "cd sub && gpuseat add --journal ../tasks.gpuseat --wait -- sh -c 'echo \"$X\" > out; exit 4'"
    assert box.call(["sh", "-c", add], {"X": "mine"}).returncode == 1
    assert lines(box, "sub/out") == ["mine"]
    with open(box.path / "tasks", "a") as file:
        file.write("echo appended >> ran\n")
    assert wait_until(lambda: lines(box) == ["appended"])
    box.release()
    assert "2 done, 1 failed, of 3 tasks" in batch.communicate()[1]
    box.gpuseat("batch", "tasks")
    assert lines(box) == ["appended"]


def test_a_task_that_is_added_between_runs_waits_for_the_next(box):
    write_tasks(box, ["true"])
    box.succeed("batch", "tasks")
    assert "waits for the next" in box.gpuseat("add", JOURNAL, "--", "touch", "made").stderr
    assert (box.path / "tasks.gpuseat/feed").stat().st_mode & 0o077 == 0, "it holds variables"
    box.succeed("batch", "tasks")
    assert (box.path / "made").exists()


def test_an_edit_above_the_end_of_the_file_waits_for_the_next_run(box):
    write_tasks(box, [HOLD])
    batch = start_held(box)
    write_tasks(box, ["touch made", HOLD])
    box.release()
    assert "The task file has changed" in batch.communicate()[1] and not (box.path / "made").exists()
    assert [task["attempts"] for task in results(box)["tasks"]] == [1, 1]


def test_tasks_are_cancelled_and_moved_to_the_front(box):
    write_tasks(box, [HOLD, *(f"echo {i} >> ran" for i in range(2, 7))])
    batch = start_held(box, "--slots=1")
    box.succeed("batch", JOURNAL, "--first=6,4", "--cancel=3")
    assert_refused(box.gpuseat("batch", JOURNAL, "--cancel=2,9"), "no task")
    box.succeed("batch", JOURNAL, "--cancel=1")
    assert batch.wait() == 1 and lines(box) == ["6", "4", "2", "5"]
    assert states(box) == ["cancelled", "done", "cancelled", "done", "done", "done"]
    assert "done already" in box.gpuseat("batch", JOURNAL, "--cancel=2").stderr


def test_the_status_needs_no_command_and_groups_failures_by_their_last_words(box):
    fail = 'case $0 in 1|2|3) echo "diverged at step $0";; 4) echo no input;; *) exit;; esac; exit 1'
    box.gpuseat("batch", "--journal=j", "--grid=n=1..6", "--", "sh", "-c", fail, "{n}")
    text = box.call(["sh", "-c", "cd /; gpuseat batch --status --journal ~/j"]).stdout
    assert "2 done, 4 failed, of 6 tasks" in text and "It has run for" in text
    assert (text.count("diverged at step"), text.count("no input")) >= (1, 1)
    assert text.rindex("diverged at step") < text.rindex("no input")
    rows = csv.DictReader(io.StringIO(box.succeed("batch", "--status", "--csv", "--journal=j")))
    assert [row["n"] for row in rows] == list("123456")


def test_the_status_of_a_running_batch_has_an_estimate(box):
    write_tasks(box, ["true", HOLD, "true"])
    start_held(box, "--slots=1")
    assert "at this pace needs about" in box.succeed("batch", "--status", JOURNAL)


@pytest.mark.parametrize(("line", "expected"), [("true", "done 0 2 0 0"), ("false", "failed 1 1 1 0")])
def test_on_end_hears_the_outcome(box, line, expected):
    write_tasks(box, ["true", line])
    tell = "echo " + " ".join(
        f"$GPUSEAT_END_{name}" for name in ["STATE", "STATUS", "DONE", "FAILED", "LEFT"]
    )
    result = box.gpuseat("batch", f"--on-end={tell} >> ran; exit 9", "tasks")
    assert (result.returncode, lines(box)) == (int(expected.split()[1]), [expected])
    box.succeed("batch", f"--on-end={tell} >> ran", "--status", "tasks")
    assert lines(box) == [expected]


def test_on_end_is_checked_first_and_hears_of_a_stop(box):
    write_tasks(box, [HOLD])
    assert_refused(box.gpuseat("batch", "--on-end=echo 'open", "tasks"), "--on-end")
    batch = start_held(box, "--on-end=echo $GPUSEAT_END_STATE > ran")
    batch.terminate()
    assert batch.wait() != 0 and lines(box) == ["unfinished"]


def test_the_report_shows_the_tasks_over_time(box):
    box.use_driver(1)
    write_tasks(box, ["sleep 0.2", "sleep 0.2; false '<b>'"])
    box.gpuseat("batch", "--report=out", "--report-interval=0.1", "tasks")
    box.assert_clean()
    box.succeed("report", "out")
    page = (box.path / "out/report.html").read_text()
    assert (
        "task 1: done" in page and "exit status 1" in page and "<b>" not in page.partition("task 2")[2][:200]
    )


def test_no_fed_task_is_lost_or_done_twice_under_kills(box):
    count = int(os.environ.get("GPUSEAT_TEST_FED_TASKS", 200))
    write_script(box, f"for i in $(seq {count}); do gpuseat add -- sh -c 'echo $0 >> ran' $i || exit; done")
    chance = random.Random(24)
    finished = {}
    for kill in range(10):
        goal = len(lines(box)) + chance.randrange(1, count // 12)
        batch = box.start([GPUSEAT, "batch", "tasks"])
        assert wait_until(lambda: len(lines(box)) >= goal or batch.poll() is not None, 600)  # noqa: B023
        time.sleep(chance.random() / 100)
        script = [pid for pid, name in box.processes().items() if name == "bash"]
        for pid in script if kill % 2 else [batch.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        batch.communicate()
        box.assert_clean()
        runs = Counter(lines(box))
        for task in json.loads(box.succeed("batch", "--status", "--json", JOURNAL))["tasks"]:
            if task["state"] == "done":
                finished.setdefault(number := task["command"].split()[-1], runs[number])
    assert [task["state"] for task in results(box, timeout=900)["tasks"]] == ["done"] * count
    runs = Counter(lines(box))
    assert set(runs) == {str(i) for i in range(1, count + 1)}
    assert finished and all(runs[number] == seen for number, seen in finished.items())


def test_the_journal_of_version_3_opens_with_its_feed(box):
    shutil.copytree(ROOT / "tests/samples/journal-v3", box.path, dirs_exist_ok=True)
    tasks = json.loads(box.succeed("batch", "--status", "--json", "--journal=sweep.sh.gpuseat"))["tasks"]
    assert [task["state"] for task in tasks] == ["done", "done", "failed", "cancelled", "pending"]
    assert "3 done, 1 failed" in box.gpuseat("batch", "sweep.sh").stderr
    assert lines(box) == ["330"]


def test_a_task_behind_a_wait_runs_again_when_the_script_adds_more_before_it(box):
    write_script(
        box,
        """for T; do gpuseat add -- sh -c 'echo $0 >> ran' $T; done
        gpuseat add --wait
        gpuseat add -- sh -c 'wc -l < ran > total'""",
    )
    for values in (["1"], ["1", "2"]):
        box.succeed("batch", "tasks", *values)
        assert (lines(box), lines(box, "total")) == (values, [str(len(values))])
