"""One way to stop a program with all that it started, and gpuseat's manners as a Unix tool."""

import fcntl
import json
import os
import pty
import resource
import signal
import termios

import pytest
from sandbox import APP, GPUSEAT, read_until, unless_sanitized, wait_until, with_time_enough
from tasks import PROGRAM, logs, results, write_tasks

# Children in their own group, in their own session, without a parent, and without their variables.
FAMILY = (
    "timeout 600 sleep 600 & setsid sleep 600 & (setsid sleep 600 &); "
    "e=env; $e -i $(env | grep ^FAKE) sleep 600 & wait"
)
COMMANDS = {
    "copies": ["run", "-n1", "--", "sh", "tasks"],
    "reserved copies": ["run", "--reserve=1", "-n1", "--", "sh", "tasks"],
    "batch": ["batch", "tasks"],
    "reserved batch": ["batch", "--reserve=1", "tasks"],
    "tune": ["tune", "--input=tasks", "--", "sh", "tasks"],
}


def sleepers(box):
    return list(box.processes().values()).count("sleep")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", COMMANDS)
def test_the_whole_tree_ends_with_gpuseat(box, command, number):
    write_tasks(box, [f"sh -c '{FAMILY}'"])
    process = box.start([GPUSEAT, *COMMANDS[command]])
    assert wait_until(lambda: sleepers(box) == 4)
    process.send_signal(number)
    process.wait(60)
    assert number == signal.SIGKILL or sleepers(box) == 0, "gpuseat returns last"
    box.assert_clean()


def test_a_time_limit_reaches_the_whole_tree(box):
    def is_stopped(scale):
        process = box.start([GPUSEAT, "run", f"--time-limit={scale}s", "--", "sh", "-c", FAMILY])
        seen = wait_until(lambda: sleepers(box) == 4 or process.poll() is not None) and sleepers(box) == 4
        assert process.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM)
        box.assert_clean()
        return seen

    with_time_enough(is_stopped)


def test_a_retry_never_runs_beside_its_last_attempt(box):
    write_tasks(box, ["timeout 600 setsid -w flock -n lock sleep 600 || echo clash"])
    batch = results(box, "--timeout=0.3s", "--retries=2", status=1)
    assert (batch["tasks"][0]["attempts"], "clash" in logs(box, batch)[0]) == (3, False)
    box.assert_clean()


def test_a_task_is_not_done_while_its_children_work(box):
    write_tasks(box, [f"sh -c '(touch began; {PROGRAM} until=go; touch ended) & true'", "test -e ended"])
    batch = box.start([GPUSEAT, "batch", "--slots=1", "tasks"])
    assert "GPUSEAT_DETACH" in read_until(batch.stderr, "keeps its seat")
    box.release()
    assert batch.wait(60) == 0


def test_a_detached_process_is_left_alone(box):
    write_tasks(box, ["GPUSEAT_DETACH=1 sleep 600 &"])
    assert results(box)["done"] == 1
    assert sleepers(box) == 1


@pytest.mark.parametrize("command", [["batch", "tasks"], ["run", "-n1", "--", "sh", "tasks"]], ids=str)
def test_a_client_that_saves_keeps_its_gpu_and_one_that_would_die_loses_it_first(box, command):
    write_tasks(box, [f"sh -c '{PROGRAM} until=go & {PROGRAM} saves until=go; wait'"])
    process = box.start([GPUSEAT, command[0], "--mps=on", *command[1:]])
    assert wait_until(lambda: len(box.events("client")) == 2 and (box.path / "saver").exists())
    process.terminate()
    process.wait(60)
    clients = {int(event[1]) for event in box.events("client")}
    assert box.terminated() == [*clients - {int((box.path / "saver").read_text())}]
    assert (box.path / "saved").exists()


@unless_sanitized
def test_a_client_that_found_its_daemon_after_its_start_loses_its_gpu_first_too(box):
    box.succeed("mps", "start")
    directory = box.events("daemon")[0][2]
    seats_itself = (
        "import ctypes, os, runpy, sys; ctypes.CDLL('libcuda.so.1'); sys.argv[1:] = ['until=go']; "
        f"os.environ['CUDA_MPS_PIPE_DIRECTORY'] = {directory!r}; runpy.run_path({APP[-1]!r})"
    )
    process = box.start(
        [
            GPUSEAT,
            "run",
            "--mps=off",
            "-n1",
            "--",
            "env",
            "-u",
            "CUDA_MPS_PIPE_DIRECTORY",
            *APP[:-1],
            "-c",
            seats_itself,
        ]
    )
    client = json.loads(process.stdout.readline())
    process.terminate()
    process.wait(60)
    assert box.terminated() == [client["pid"]]


def test_a_client_that_ignores_the_request_loses_its_gpu_before_it_is_killed(box):
    write_tasks(box, [f"(trap '' TERM; {PROGRAM} until=go)"])
    batch = box.start([GPUSEAT, "batch", "--mps=on", "tasks"])
    assert wait_until(lambda: box.events("client"))
    while batch.poll() is None:
        batch.send_signal(signal.SIGINT)
        wait_until(batch.poll, 0.2)
    assert set(box.terminated()) == {int(box.events("client")[0][1])}
    box.assert_clean()


def test_a_reserved_batch_gives_its_tasks_the_grace_at_the_time_limit(box):
    write_tasks(box, ["(trap 'sleep 1.5; echo saved; exit' TERM; echo began; while :; do sleep 0.01; done)"])

    def saves(scale):
        batch = results(box, "--fresh", "--reserve=1", f"--time-limit={scale}s", status=1)
        assert batch["tasks"][0]["state"] in ("stopped", "pending")
        return batch["tasks"][0]["attempts"] and "began" in logs(box, batch)[0] and logs(box, batch)[0]

    assert with_time_enough(saves).endswith("saved\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_an_interrupt_ends_gpuseat_by_that_signal(box, command):
    write_tasks(box, ["exec sleep 600"])
    process = box.start([GPUSEAT, *COMMANDS[command]])
    assert wait_until(lambda: sleepers(box))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT


@pytest.mark.parametrize("command", ["copies", "batch", "reserved batch"])
def test_nohup_protects_gpuseat_and_its_programs(box, command):
    write_tasks(box, [f"touch began; sh -c 'kill -HUP $PPID'; {PROGRAM} until=go"])
    process = box.start(["nohup", GPUSEAT, *COMMANDS[command]], start_new_session=True)
    assert wait_until((box.path / "began").exists)
    os.killpg(process.pid, signal.SIGHUP)
    box.release()
    assert process.wait(60) == 0


def test_copies_that_end_hang_up_no_script_in_which_something_is_stopped(box):
    script = "sleep 600 & kill -STOP $!; gpuseat run -n1 -- sleep 0.1; sleep 0.1; kill -9 $!"
    assert box.start(["sh", "-c", script], start_new_session=True).wait(60) == 0


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_stalled_reader_holds_up_no_timeout_and_no_signal(box, stream):
    write_tasks(box, ["seq 200000; sleep 600", "false", "touch last; sleep 600"])
    reader, writer = os.pipe()
    os.write(writer, b"x" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    batch = box.start([GPUSEAT, "batch", "--tag", "--slots=1", "--timeout=1s", "tasks"], **{stream: writer})
    assert wait_until((box.path / "last").exists)
    batch.terminate()
    assert batch.wait(60) != 0
    for end in (reader, writer):
        os.close(end)


def test_a_task_that_asks_on_the_terminal_fails_at_once(box):
    write_tasks(box, ["(read answer < /dev/tty)"])
    keyboard, terminal = pty.openpty()
    result = box.gpuseat(
        *["batch", "--json", "tasks"],
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        timeout=60,
    )
    assert "/dev/tty" in logs(box, json.loads(result.stdout))[0]
    for end in (keyboard, terminal):
        os.close(end)


@unless_sanitized
@pytest.mark.parametrize(("hard", "warned"), [(40, True), (1024, False)])
def test_a_low_limit_on_open_files_is_raised_or_lived_with(box, hard, warned):
    write_tasks(box, ["(sleep 0.1; ulimit -n)"] * 30)
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, hard))  # noqa: E731
    result = box.gpuseat("batch", "--json", "--slots=30", "--mps=off", "tasks", preexec_fn=limit)
    assert (result.returncode, "ulimit -n" in result.stderr) == (0, warned), result.stderr
    assert logs(box, json.loads(result.stdout)) == ["40\n"] * 30
