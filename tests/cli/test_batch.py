"""`gpuseat batch`: seats, slots, output and bad input."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from sandbox import (
    APP,
    CPUS,
    GPUSEAT,
    assert_refused,
    read_until,
    wait_until,
    with_time_enough,
)
from tasks import PROGRAM, logs, meeting, most_at_once, results, seated, until_lines, write_tasks
from terminal import Terminal


def test_tasks_get_seats_under_mps(box):
    box.use_gpus(2)
    write_tasks(box, [f"{PROGRAM} sleep=0.2"] * 8)
    batch = results(box, "--per-gpu", 2)
    tasks = seated(box, batch)
    assert [task["env"]["GPUSEAT_TASK_ID"] for task in tasks] == [str(id) for id in range(1, 9)]
    assert {task["env"]["CUDA_VISIBLE_DEVICES"] for task in tasks} == {"0", "1"}
    assert all(task["state"] == "ACTIVE" for task in tasks)
    assert len(box.events("daemon")) == 2
    assert (batch["done"], batch["failed"], batch["pending"]) == (8, 0, 0)
    box.assert_clean()


def test_one_task_on_each_gpu_needs_no_mps(box):
    box.use_gpus(2)
    write_tasks(box, [PROGRAM] * 4)
    assert not any(task["server"] for task in seated(box, results(box, "--per-gpu", 1)))


def test_a_freed_seat_is_refilled_on_whichever_gpu(box):
    box.use_gpus(2)
    write_tasks(box, [f"{PROGRAM} until=go", "true", "true", "true", "touch go"])
    gpus = [task["gpus"] for task in results(box, "--slots", 2)["tasks"]]
    assert gpus == ["0", "1", "1", "1", "1"]


@pytest.mark.parametrize(("flags", "slots"), [("--slots 3", 3), ("--per-gpu 2", 4), ("-n 5", 5)])
def test_slots(box, flags, slots):
    box.use_gpus(2)
    write_tasks(box, [meeting(slots)] * 10)
    results(box, *flags.split())
    assert most_at_once(box) == slots


def test_without_a_gpu_tasks_run_on_cores(box):
    box.use_gpus(0)
    write_tasks(box, [f"{PROGRAM} sleep=0.3"] * len(CPUS))
    assert sorted(task["cpus"] for task in seated(box, results(box))) == [[cpu] for cpu in CPUS]
    assert_refused(box.gpuseat("batch", "--fresh", "--per-gpu", 2, "tasks"), "no GPU", "--slots")


def test_the_surplus_over_the_client_limit_queues(box):
    write_tasks(box, [meeting(12)] * 20)
    result = box.gpuseat("batch", "--slots", 20, "--connections", 8, "tasks")
    assert result.returncode == 0
    assert "MPS takes no more clients" in result.stderr
    assert most_at_once(box) == 12


def test_task_mem_keeps_a_ledger(box):
    box.use_driver(1)
    write_tasks(box, [meeting(3)] * 6)
    results(box, "--per-gpu", 6, "--task-mem", "4G")
    assert most_at_once(box) == 3, "14 GiB are free"
    assert_refused(box.gpuseat("batch", "--fresh", "--task-mem", "15G", "tasks"), "more than a GPU has free")


def test_the_last_tasks_get_a_larger_share(box):
    write_tasks(box, [f"{PROGRAM} until=go-{id}" for id in range(8)] + [PROGRAM])
    batch = box.start([GPUSEAT, "batch", "--json", "--per-gpu", 8, "--share", 25, "tasks"])
    assert wait_until(lambda: len(box.events("client")) == 8)
    box.write("go-7", "")  # the last to start, so the others are overdue
    assert wait_until(lambda: len(box.events("client")) == 9)
    for id in range(8):
        box.write(f"go-{id}", "")
    tasks = seated(box, json.loads(batch.communicate(timeout=30)[0]))
    shares = [task["env"].get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") for task in tasks]
    assert shares == ["25"] * 8 + ["50"]


@pytest.mark.parametrize(
    "content",
    [
        b"echo a\necho \xc3\xa9\n",
        b"\xef\xbb\xbfecho a\r\n\r\n  # a comment\r\n\techo \xc3\xa9  ",
        "echo a\r\necho é\r\n".encode("utf-8-sig"),
    ],
)
def test_files_as_people_save_them(box, content):
    box.write("tasks", content)
    assert logs(box, results(box)) == ["a\n", "é\n"]


def test_standard_input(box):
    batch = json.loads(box.succeed("batch", "--json", "-", text="cat\necho b\n"))
    assert logs(box, batch) == ["", "b\n"]


def test_an_input_stays_one_argument(box):
    names = ["-rf", "a b", "q'\"$(touch hacked);", "{id}", "é\n"]
    for name in names:
        box.write(f"runs/{name}", "")
    program = ["sh", "-c", 'printf "%s|%s|%s" "$#" "$1" "$GPUSEAT_TASK_INPUT"', "sh", "{}/in"]
    batch = json.loads(box.succeed("batch", "--json", "--each", "runs/*", "--", *program))
    assert logs(box, batch) == [f"1|runs/{name}/in|runs/{name}" for name in names]
    assert not (box.path / "hacked").exists()


def test_new_inputs_join_the_batch(box):
    command = ["batch", "--each", "*.in", "--", "sh", "-c", 'echo "$0" >> ran']
    box.write("b.in", "")
    box.succeed(*command)
    box.write("a.in", "")
    box.succeed(*command)
    assert (box.path / "ran").read_text() == "b.in\na.in\n"


def test_workdir(box):
    box.write("in/a.txt", "A")
    box.write("in/b.txt", "B")
    box.succeed("batch", "--each", "in/*", "--workdir", "out/{id}-{name}", "--", "cp", "{}", "copy")
    assert [(box.path / name).read_text() for name in ["out/1-a/copy", "out/2-b/copy"]] == ["A", "B"]


def test_tagged_lines_are_whole(box):
    write_tasks(box, [f"printf {word}; sleep 0.3; echo -end; printf last" for word in ["a", "b"]])
    lines = box.succeed("batch", "--tag", "--slots", 2, "tasks").splitlines()
    assert sorted(lines) == ["[1] a-end", "[1] last", "[2] b-end", "[2] last"]


def test_failures(box):
    write_tasks(box, ["true", "(exit 3)", "kill -9 $BASHPID", "no-such-program"])
    result = box.gpuseat("batch", "--json", "tasks")
    assert result.returncode == 1
    assert [task["status"] for task in json.loads(result.stdout)["tasks"]] == [0, 3, 137, 127]
    assert "task 2 ('(exit 3)') failed with status 3" in result.stderr.replace('"', "'")
    assert "1 done, 3 failed, of 4 tasks" in result.stderr
    assert "exit 3" in box.succeed("batch", "--status", "tasks")


def test_retries_and_retry_failed(box):
    write_tasks(box, ["echo >> tries; test $(wc -l < tries) -ge 4", "echo >> once"])
    attempts = lambda batch: [(task["state"], task["attempts"]) for task in batch["tasks"]]  # noqa: E731
    assert attempts(results(box, "--retries", 2, status=1)) == [("failed", 3), ("done", 1)]
    assert attempts(results(box, status=1)) == [("failed", 3), ("done", 1)]
    assert attempts(results(box, "--retry-failed")) == [("done", 4), ("done", 1)]


def test_halt(box):
    write_tasks(box, ["true", "false", "true"])
    states = [task["state"] for task in results(box, "--halt", "--slots", 1, status=1)["tasks"]]
    assert states == ["done", "failed", "pending"]


def test_a_timeout_cancels_gpu_work_and_ends_the_whole_task(box):
    write_tasks(box, [f"sh -c 'sleep 60 & {PROGRAM} sleep=60'", "true"])

    def is_stopped_as_a_client(scale):
        box.forget_events()
        slow, quick = results(box, "--fresh", "--slots", 2, "--timeout", f"{scale}s", status=1)["tasks"]
        assert slow["state"] == "timeout"
        box.assert_clean()
        return quick["state"] == "done" and box.terminated()

    assert with_time_enough(is_stopped_as_a_client) == [int(box.events("client")[0][1])]


def test_nothing_starts_that_would_pass_the_time_limit(box):
    def none_is_cut_off(scale):
        write_tasks(box, [f"sleep {scale}"] * 5)
        result = box.gpuseat(
            "batch", "--json", "--fresh", "--slots=1", f"--time-limit={2.9 * scale}s", "tasks"
        )
        assert "time limit" in result.stderr
        return {task["state"] for task in json.loads(result.stdout)["tasks"]} == {"done", "pending"}

    with_time_enough(none_is_cut_off)


@pytest.mark.parametrize("flags", ["--per-gpu=3", "--slots=3"])
def test_a_task_that_runs_out_of_memory_beside_others_runs_again(box, flags):
    greedy = f"mkdir held || {{ echo CUDA error: out of memory; exit 1; }}; {PROGRAM} until=go; rmdir held"
    write_tasks(box, [greedy] * 3)
    batch = box.start([GPUSEAT, "batch", "--json", flags, "tasks"])
    read_until(batch.stderr, "several tasks ran out of GPU memory")
    box.release()
    assert (json.loads(batch.stdout.read())["done"], batch.wait()) == (3, 0)


@pytest.mark.parametrize(
    "message",
    [
        "the hardware resources required to create MPS client have been exhausted",
        "CUDA_ERROR_MPS_MAX_CLIENTS_REACHED",
        "No compatible CUDA device is available",
    ],
)
def test_tasks_that_mps_turns_away_run_again_among_fewer(box, message):
    first_wave = f"echo >> begun; {until_lines(12, '', 'begun')}"
    refusal = f"[ $GPUSEAT_TASK_ID = 12 ] && mkdir once && {{ echo {message}; exit 1; }}"
    write_tasks(box, [f"{first_wave}; {refusal}; env sleep 2"] * 12 + [meeting(6)] * 12)
    result = box.gpuseat("batch", "--slots=12", "--connections=8", "tasks")
    assert (result.returncode, result.stderr.count("MPS had no room")) == (0, 1)
    assert most_at_once(box) == 6, "as for tasks with two contexts each"


def test_a_task_that_never_gets_a_context_fails_in_the_end(box):
    write_tasks(box, ["echo No compatible CUDA device is available; exit 3", *["sleep 0.3"] * 8])
    tasks = json.loads(box.gpuseat("batch", "--json", "--slots=4", "tasks").stdout)["tasks"]
    assert [task["state"] for task in tasks] == ["failed", *["done"] * 8]
    assert 1 < tasks[0]["attempts"] <= 4


def test_csv_cells_are_never_formulas(box):
    commands = ["=1+1", "+x", "@x", "-x", 'echo "a,b"']
    write_tasks(box, commands)
    rows = list(csv.DictReader(io.StringIO(box.gpuseat("batch", "--csv", "tasks").stdout)))
    assert [row["command"] for row in rows] == [f"'{text}" for text in commands[:4]] + commands[4:]
    assert rows[4]["state"] == "done"


def test_a_terminal_gets_a_bar_and_a_pipe_none(box):
    write_tasks(box, ["sleep 0.2", f"{PROGRAM} until=go", "true"])
    terminal = Terminal(box, [GPUSEAT, "batch", "--slots", 1, "tasks"])
    assert re.search(r"\[#+\.+\] 1 done.* left", terminal.wait_for("1 done", " left"))
    box.release()
    terminal.wait_for("status=0")
    assert "\033" not in box.gpuseat("batch", "--fresh", "tasks").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", ["one task file"]),
        ("missing", ["missing", "No such file"]),
        (".", ["directory"]),
        (APP[0], ["text"]),
        ("long", ["120 KiB"]),
        ("--each nothing* -- true", ["matches no file"]),
        ("--each tasks", ["needs a program"]),
        ("--slots 0 tasks", ["--slots"]),
        ("--slots 2 --per-gpu 2 tasks", ["cannot go with"]),
        ("--json --csv tasks", ["standard output"]),
        ("--share 33 --per-gpu 2 tasks", ["33", "25"]),
        ("--profile none tasks", ["gpuseat tune --save"]),
    ],
)
def test_bad_input(box, arguments, words):
    write_tasks(box, ["touch ran"] * 2)
    box.write("long", "#\n" + "x" * 200000)
    assert_refused(box.gpuseat("batch", *arguments.split()), *words)
    assert not Path(box.path, "ran").exists()
