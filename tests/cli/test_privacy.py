"""Other users read no more than `ps` would show them, for no longer, and no value of --env is kept."""

import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from contention import USERS, as_user, open_to_users
from reservations import entry_of, needs_root, queue, request, submit
from sandbox import APP, GPUSEAT, ROOT, SMALL_LOAD, wait_until

SECRET = "open sesame"


@pytest.fixture(autouse=True)
def one_gpu(box):
    box.use_driver(1)


def files_that_tell(box, mode=stat.S_IRUSR):
    files = [path for path in box.path.rglob("*") if path.is_file() and path.stat().st_mode & mode]
    return [path.name for path in files if b"sesame" in path.read_bytes()]


def arguments_in(box):
    return b"\n".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in box.processes())


@pytest.mark.parametrize("flags", [[], ["--reserve=1"], ["-n1"], ["--report=runs"]], ids=str)
def test_arguments_are_shown_from_the_process_and_are_in_no_file_for_others(box, flags):
    process, _ = box.start_app(*flags, steps=("until=go", SECRET))
    (entry,) = queue(box)["holders"] + queue(box)["launches"]
    assert entry["command"] == " ".join([*APP, "until=go", f"'{SECRET}'"])
    assert files_that_tell(box, stat.S_IROTH) == []
    box.release()
    assert process.wait(60) == 0
    assert files_that_tell(box, stat.S_IROTH) == []


def test_a_waiting_job_shows_its_program_and_its_helpers_no_value(box):
    request(box, 1)
    submit(box, "--env", f"KEY={SECRET}", f"--env=OTHER={SECRET}", "printenv", "KEY", "OTHER")
    submit(box, "--on-end", f"true {SECRET}", "true", SECRET)
    waiter, _ = queue(box)["waiters"]
    assert waiter["command"] == "printenv KEY OTHER"
    assert files_that_tell(box, stat.S_IROTH | stat.S_IRGRP) == []
    assert b"dispatch" in arguments_in(box)
    assert b"sesame" not in arguments_in(box)
    box.succeed("queue", "cancel", queue(box)["holders"][0]["id"])
    box.succeed("queue", "wait", waiter["id"])
    assert box.succeed("queue", "log", waiter["id"]).endswith(f"{SECRET}\n" * 2)
    box.assert_clean()
    assert files_that_tell(box, stat.S_IROTH | stat.S_IRGRP) == []


def test_the_history_of_jobs_has_no_value(box):
    box.succeed("queue", "wait", submit(box, "--", GPUSEAT, "run", "--env", f"KEY={SECRET}", "--", "true"))
    history = box.succeed("queue", "history", "--json")
    assert ("KEY=" in history, "sesame" in history) == (True, False)


@pytest.mark.parametrize(
    "command",
    [["--env", f"KEY={SECRET}", "--"], ["--", GPUSEAT, "run", f"--env=KEY={SECRET}", "--"]],
    ids=["its own", "its program's"],
)
def test_a_recording_and_its_reports_have_no_value(box, command):
    box.set_load(SMALL_LOAD)
    box.succeed("run", "--report=runs", "--report-interval=0.1", *command, "sleep", "0.5")
    box.assert_clean()
    assert "sesame" not in box.succeed("report", "runs") + box.succeed("report", "--json", "runs")
    assert files_that_tell(box) == []
    assert "KEY=" in next(box.path.glob("runs/*.recording")).read_text()
    assert stat.S_IMODE((box.path / "runs/report.html").stat().st_mode) == 0o600


def test_advice_from_an_earlier_recording_takes_the_value_from_the_shell(box):
    shutil.copytree(ROOT / "tests/samples/recording-v1", box.path / "runs")
    (path,) = box.path.glob("runs/*.recording")
    lines = path.read_text().splitlines()
    lines[1] += f"\twhole\t\t--env 'KEY={SECRET}'"
    path.write_text("\n".join([*lines, ""]))
    report = box.succeed("report", "runs")
    assert ('--env KEY="${KEY?}"' in report, "sesame" in report) == (True, False)


def with_hidepid(*command):
    script = 'mount -t proc -o hidepid=2 proc /proc && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


@needs_root
def test_what_hidepid_hides_stays_hidden(box):
    if subprocess.run(with_hidepid("true"), capture_output=True, check=False).returncode != 0:
        pytest.skip("/proc cannot be mounted here")
    gpuseat = open_to_users(box)
    holder = request(box, 1, gpuseat=gpuseat, **as_user(USERS[0]))
    assert wait_until(lambda: entry_of(box, holder)["command"] == "sleep 600")
    box.set_load(f"memory=100 process={holder.pid}:100")
    other = ["setpriv", f"--reuid={USERS[1]}", f"--regid={USERS[1]}", "--clear-groups"]
    listing = box.call(with_hidepid(*other, gpuseat, "queue")).stdout
    assert ("holds" in listing, "sleep" in listing) == (True, False)
    assert 'command="sleep"' in box.succeed("top", "--prometheus=-")
    series = box.call(with_hidepid(gpuseat, "top", "--prometheus=-")).stdout
    assert ("gpuseat_job_processes{" in series, "sleep" in series) == (True, False)
