"""The early warning is sent only when it is named, and a program that was asked to stop is not done."""

import os
import signal

import pytest
from reservations import await_state, jobs, submit
from sandbox import GPUSEAT, assert_refused, wait_until, with_time_enough

IDLE = "touch ready; while :; do sleep 0.01; done"
SAVER = f"trap 'echo warned; exit 0' USR2; trap 'echo asked; exit 0' TERM; {IDLE}"
# As `uv run` and Apptainer do.
FORWARDER = """import signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
for number in signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(number, lambda number, _: (print("passed on", flush=True), child.send_signal(number)))
sys.exit(child.wait())
"""
WRAPPERS = {
    "none": [],
    "bash": ["bash", "-c", 'trap : EXIT; "$@"; exit $?', "bash"],
    "forwarder": ["/usr/bin/python3", "-c", FORWARDER],
}


def run_out_of_time(box, *arguments, env=None):
    """The result of a run whose program was ready for its signals in good time."""

    def attempt(scale):
        ready = box.path / "ready"
        ready.unlink(missing_ok=True)
        process = box.start([GPUSEAT, "run", f"--time-limit={2 * scale}s", *arguments], env)
        in_time = wait_until(ready.exists, scale)
        output = process.communicate(timeout=300)[0]
        return in_time and (process.returncode, output)

    return with_time_enough(attempt)


@pytest.mark.parametrize("flags", [[], ["--reserve=1"], ["-n1"]], ids=str)
def test_without_a_name_there_is_no_warning_and_status_0_is_not_success(box, flags):
    script = f"trap 'echo warned' USR1 USR2; trap 'echo asked; exit 0' TERM; {IDLE}"
    assert run_out_of_time(box, *flags, "--", "sh", "-c", script) == (124, "asked\n")


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_named_warning_reaches_the_program_and_not_its_wrapper(box, wrapper):
    command = [*WRAPPERS[wrapper], "sh", "-c", SAVER]
    assert run_out_of_time(box, "--warn-signal=SIGUSR2", "--", *command) == (124, "warned\n")


def test_the_site_can_name_the_signal_and_the_user_can_decline_it(box):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", 'warn-signal = "USR2"\n')
    assert run_out_of_time(box, "--", "sh", "-c", SAVER)[1] == "warned\n"
    assert run_out_of_time(box, "--", "sh", "-c", SAVER, env={"GPUSEAT_WARN_SIGNAL": "none"})[1] == "asked\n"
    assert_refused(box.gpuseat("run", "--warn-signal=KILL", "--", "true"), "--warn-signal", "usr1")


@pytest.mark.parametrize("status", [0, 3])
def test_a_program_that_ends_in_time_keeps_its_status(box, status):
    flags = ["--time-limit=1h", "--warn-signal=USR1"]
    assert box.gpuseat("run", *flags, "--", "sh", "-c", f"exit {status}").returncode == status


def test_a_job_that_leaves_on_the_warning_is_not_done_and_its_follower_does_not_start(box):
    def is_warned(scale):
        job = submit(box, f"--time-limit={2 * scale}s", "--warn-signal=USR2", "--", "sh", "-c", SAVER)
        follower = submit(box, "--after", job, "--", "true")
        assert box.gpuseat("queue", "wait", job).returncode != 0
        assert jobs(box)[job]["state"] == "timeout"
        await_state(box, follower, "skipped")
        return "warned\n" in box.succeed("queue", "log", job)

    with_time_enough(is_warned)


@pytest.mark.parametrize(("number", "state"), [(signal.SIGUSR2, "interrupted"), (signal.SIGURG, "done")])
def test_a_signal_to_every_process_of_a_job_is_known(box, number, state):
    job = submit(box, "--", "sh", "-c", f"trap 'exit 0' USR2 URG; echo $$ > pid; {IDLE}")
    assert wait_until((box.path / "ready").exists)
    for pid in (box.pid_of("gpuseat-reaper"), int((box.path / "pid").read_text())):
        os.kill(pid, number)
    await_state(box, job, state)


@pytest.mark.parametrize(("flags", "heard"), [([], "asked"), (["--warn-signal=USR2"], "warned")])
def test_a_tasks_timeout_warns_only_with_a_name(box, flags, heard):
    box.write("tasks", f'sh -c "{SAVER}"\n')

    def hears(scale):
        result = box.gpuseat("batch", "--fresh", "--tag", f"--timeout={scale}s", *flags, "tasks")
        assert result.returncode == 1
        assert flags or "warned" not in result.stdout
        return heard in result.stdout

    with_time_enough(hears)
