"""`gpuseat submit`, and the `queue` commands for jobs and requests."""

import os
import shutil
import signal
import stat
import time

import pytest
from reservations import await_state, entry_of, gpus_of, jobs, queue, request, submit
from sandbox import (
    APP,
    GPUSEAT,
    ROOT,
    assert_refused,
    read_until,
    reports,
    stop,
    wait_until,
    with_time_enough,
)

HOLD = ["--", *APP, "until=go"]


@pytest.fixture(autouse=True)
def one_gpu(box):
    box.use_driver(1)


def store(box):
    return box.path / ".local/state/gpuseat/jobs" / os.uname().nodename


def states(box):
    return [job["state"] for job in jobs(box).values()]


def test_jobs_run_in_order_after_the_submitter_has_gone(box):
    first = submit(box, *HOLD)
    later = [submit(box, "--", "sh", "-c", f"echo {number} >> order") for number in range(8)]
    await_state(box, first, "running")
    assert [one["id"] for one in queue(box)["waiters"]] == later
    box.release()
    assert box.succeed("queue", "wait") == ""
    assert (box.path / "order").read_text().split() == list("01234567")
    assert states(box) == ["done"] * 9
    assert reports(box.succeed("queue", "log", first.upper()))[0]["env"]["GPUSEAT_SEAT_GPUS"] == "0"
    box.assert_clean()


def test_a_job_survives_logout_and_keeps_its_directory_variables_and_arguments_to_itself(box):
    holder = request(box, 1)
    word = "a b\n'$(x)\udcff"
    script = 'printf "%s|" "$PWD" "$SECRET" "$1" $(umask) > seen; cat'
    shell = f"mkdir sub; cd sub; umask 027; gpuseat submit -- sh -c '{script}' sh \"$SECRET\"; exec sleep 600"
    login = box.start(["sh", "-c", shell], {"SECRET": word}, start_new_session=True)
    job = login.stdout.readline().strip()
    os.killpg(login.pid, signal.SIGHUP)
    login.communicate()
    holder.kill()
    expected = os.fsencode(f"{box.path}/sub|{word}|{word}|0027|")
    for _ in range(2):
        box.succeed("queue", "wait", job)
        assert (box.path / "sub/seen").read_bytes() == expected
        (box.path / "sub/seen").unlink()
        box.succeed("queue", "requeue", job)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [store(box), *store(box).iterdir()]} == {
        0o700,
        0o600,
    }


def test_runs_options_apply(box):
    job = submit(box, "--reserve=1/2", "-n2", "--report=rep", "--", *APP)
    box.succeed("queue", "wait", job)
    assert [rank["state"] for rank in reports(box.succeed("queue", "log", job))] == ["ACTIVE"] * 2
    assert list((box.path / "rep").iterdir())


def test_wait_gives_the_status_and_log_follows(box):
    job = submit(
        box, "--", "sh", "-c", "echo one; until [ -e go ]; do sleep 0.01; done; echo two >&2; exit 7"
    )
    follower = box.start([GPUSEAT, "queue", "log", "-f", job])
    assert follower.stdout.readline() == "one\n"
    box.release()
    assert follower.communicate()[0] == "two\n"
    result = box.gpuseat("queue", "wait", job)
    assert (result.returncode, f"queue log {job}" in result.stderr) == (7, True)
    assert f"{job}  failed  7" in box.succeed("queue", "history")


def test_a_job_follows_another_only_after_its_success_and_holds_nobody_up(box):
    box.use_driver(2)
    good = submit(box, *HOLD)
    follower = submit(box, "--after", good, "--", "./made-later")
    bad = submit(box, "--", "false")
    skipped = submit(box, "--after", follower, "--after", bad, "--", "true")
    await_state(box, bad, "failed")
    assert wait_until(lambda: queue(box)["waiters"][0]["reason"].endswith(f"after job {good}"))
    (box.path / "made-later").symlink_to("/bin/true")
    box.release()
    assert box.gpuseat("queue", "wait", follower, skipped).returncode == 1
    assert states(box) == ["done", "done", "failed", "skipped"]


def test_cancelled_and_timed_out_jobs_say_so(box):
    running, waiting = submit(box, *HOLD), submit(box, *HOLD)
    late = submit(box, "--time-limit=0.3s", *HOLD)
    await_state(box, running, "running")
    box.succeed("queue", "cancel", waiting, running)
    assert box.gpuseat("queue", "wait", running, waiting, late).returncode != 0
    assert states(box) == ["cancelled", "cancelled", "timeout"]
    box.assert_clean()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["shutdown", "power cut"])
def test_interrupted_jobs_are_listed_and_queued_again_by_one_command(box, number):
    finished = submit(box, "--", "sh", "-c", "echo >> once")
    running = submit(box, *HOLD)
    waiting = submit(box, "--after", running, "--", "true")
    assert wait_until(lambda: reports(box.succeed("queue", "log", running)))
    processes = box.processes()
    for step in (signal.SIGSTOP, number, signal.SIGCONT):
        box.call(["kill", f"-{int(step)}", *processes])
    box.assert_clean()
    assert states(box) == ["done", "interrupted", "interrupted"]
    assert "queue requeue" in box.succeed("queue", "history")
    box.release()
    assert box.succeed("queue", "requeue").split() == [running, waiting]
    box.succeed("queue", "wait", finished, running, waiting)
    assert (box.path / "once").read_text() == "\n"
    assert len(reports(box.succeed("queue", "log", running))) == 2


def test_a_job_is_queued_again_though_its_killed_guard_is_slow_to_go(box):
    job = submit(box, *HOLD)
    assert wait_until(lambda: reports(box.succeed("queue", "log", job)))
    guard = box.pid_of("gpuseat-guard")
    stop(guard)
    # The job's process goes first, or it would record that its program failed.
    box.call(["kill", "-KILL", box.pid_of("gpuseat-job"), *box.processes().keys() - {guard}])
    await_state(box, job, "interrupted")
    box.release()
    # Its removal shows that the ledger has been swept.
    dead = box.path / "reserve/gpuseat-request-00000000"
    dead.touch()
    dead.chmod(0o644)
    requeue = box.start([GPUSEAT, "queue", "requeue"])
    assert wait_until(lambda: not dead.exists())
    os.kill(guard, signal.SIGKILL)
    assert requeue.communicate(timeout=60) == (job + "\n", "")
    box.succeed("queue", "wait", job)


def test_a_job_whose_request_is_being_written_is_not_queued_twice(box):
    job = submit(box, "--", "true")
    box.succeed("queue", "wait", job)
    box.assert_clean()
    (box.path / f"reserve/gpuseat-request-{job}").touch(0o600)
    assert_refused(box.gpuseat("queue", "requeue", job), f"request {job} is still in the ledger")
    assert states(box) == ["done"]


def test_the_job_of_version_1_opens_and_a_damaged_one_is_named(box):
    store(box).mkdir(parents=True)
    sample = ROOT / "tests/samples/job-v1"
    shutil.copy(sample, store(box) / "1a2b3c4d.job")
    (store(box) / "00000000.job").write_bytes(sample.read_bytes()[:40])
    job = jobs(box)["1a2b3c4d"]
    assert (job["state"], job["command"], job["directory"], job["gpus"]) == (
        "interrupted",
        "printenv WHO",
        "/tmp",
        "1",
    )
    assert "00000000.job" in box.gpuseat("queue", "history").stderr
    env = {name: value for name, value in box.env.items() if name != "PATH"}
    with open(store(box) / "1a2b3c4d.job", "ab") as record:
        record.writelines(f"variable {name}={value}\0".encode() for name, value in env.items())
    box.succeed("queue", "requeue")
    box.succeed("queue", "wait", "1a2b3c4d")
    assert box.succeed("queue", "log", "1a2b3c4d") == "two\nlines\n"


@pytest.mark.parametrize(
    ("arguments", "word", "status"),
    [
        ("submit", "no program", 125),
        ("submit -- ./missing", "./missing", 127),
        ("submit --reserve=2 -- true", "the 1 GPU", 125),
        ("submit -- ./node.xml", "./node.xml", 126),
        ("submit --reserve=none --gpus=0 -- true", "no GPU", 125),
        ("submit --reserve=none --gpu-mem=1G -- true", "needs a GPU", 125),
        ("submit --name=a,b -- true", "cannot name", 125),
        ("submit --name=12345678 -- true", "cannot name", 125),
        ("submit --on-end=( -- true", "no command for sh", 125),
        ("submit --reserve-dir=node.xml -- true", "a link or a file", 125),
        ("queue cancel", "--all", 125),
        ("queue cancel --all 12345678", "--all", 125),
        ("submit --share=33 -- true", "not verified", 125),
        ("submit --after=12345678 -- true", "no job", 125),
        ("queue log ../x", "no job", 125),
        ("queue wait 12345678", "no job", 125),
        ("queue priority 12345678", "the priority", 125),
        ("queue extend 12345678 1h", "no request", 125),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_no_job(box, arguments, word, status):
    assert_refused(box.gpuseat(*arguments.split()), word, status=status)
    assert jobs(box) == {}


def test_the_job_of_version_2_opens_and_runs_again(box):
    store(box).mkdir(parents=True)
    sample = (ROOT / "tests/samples/job-v2").read_text().replace("/run/lock", box.env["GPUSEAT_RESERVE_DIR"])
    variables = "".join(f'"{name}={value}",' for name, value in box.env.items())
    for old, new in [
        ("/var/tmp", box.path),
        ("/srv/node.xml", box.env["GPUSEAT_TOPOLOGY"]),
        ("/srv/run", box.path),
    ]:
        sample = sample.replace(old, str(new))
    box.write(store(box) / "1a2b3c4d.job", sample.replace('"variables":[', '"variables":[' + variables))
    job = jobs(box)["1a2b3c4d"]
    assert (job["name"], job["state"], job["status"], job["gpus"]) == ("who", "failed", 3, "0")
    box.succeed("queue", "requeue", "who")
    box.succeed("queue", "wait", "who")
    assert (store(box) / "1a2b3c4d.log").read_bytes() == b"two\nlines\xff\n"


def test_a_name_or_the_beginning_of_an_id_stands_for_a_job(box):
    running = submit(box, "--name=Long run", *HOLD)
    sweep = [submit(box, "--name=sweep", "--", "echo", number) for number in range(2)]
    last = submit(box, "--after=sweep", "--", "true")
    assert jobs(box)[last]["after"] == sweep
    await_state(box, running, "running")
    assert [one["name"] for one in queue(box)["holders"] + queue(box)["waiters"]] == [
        "Long run",
        "sweep",
        "sweep",
        None,
    ]
    assert_refused(box.gpuseat("queue", "priority", "sweep", 1), "2 jobs are named")
    box.succeed("queue", "priority", sweep[1][:7], 1)
    assert queue(box)["waiters"][0]["id"] == sweep[1]
    box.succeed("queue", "cancel", "long run")
    box.succeed("queue", "wait", "sweep", last[:7])
    assert box.succeed("queue", "log", sweep[0][:7]) == "0\n"
    for twin in ("abc00000", "abc11111"):
        shutil.copy(store(box) / f"{last}.job", store(box) / f"{twin}.job")
    assert_refused(box.gpuseat("queue", "log", "abc"), "give more")


def test_cancel_goes_on_past_what_has_ended_or_is_unknown_and_all_takes_the_rest(box):
    done = submit(box, "--", "true")
    box.succeed("queue", "wait", done)
    running, named, waiting = (submit(box, *HOLD) for _ in range(3))
    submit(box, "--after", waiting, "--", "true")
    terminal = request(box, 1)
    await_state(box, running, "running")
    assert_refused(box.gpuseat("queue", "cancel", done, "nonesuch", named), "nonesuch")
    assert states(box) == ["done", "running", "cancelled", "waiting", "waiting"]
    box.succeed("queue", "cancel", "--all")
    assert (states(box), terminal.wait(60)) == (["done"] + ["cancelled"] * 4, 125)
    assert jobs(box)[waiting]["started"] is None
    box.assert_clean()


@pytest.mark.parametrize("flag", ["--reserve=none", "--reserve=0", "--gpus-per-rank=0"])
def test_a_job_without_a_gpu_waits_for_none_and_sees_none(box, flag):
    request(box, 1)
    job = submit(box, flag, "--", "sh", "-c", 'echo "[${CUDA_VISIBLE_DEVICES-all}]"')
    box.succeed("queue", "wait", job)
    assert box.succeed("queue", "log", job) == "[]\n"


def test_jobs_without_a_gpu_run_one_to_a_cpu_and_can_be_stopped(box):
    assert_refused(box.gpuseat("submit", "--", "true", env={"GPUSEAT_RESERVE": "none"}), "--reserve 1")
    late = submit(box, "--reserve=none", "--time-limit=0.1s", *HOLD)
    await_state(box, late, "timeout")
    ids = [submit(box, "--reserve=none", *HOLD) for _ in range(os.cpu_count() + 1)]
    await_state(box, ids[0], "running")
    box.succeed("queue", "wait", submit(box, "--", "true"))
    assert jobs(box)[ids[-1]]["state"] == "waiting"
    assert "none" in box.succeed("queue")
    box.succeed("queue", "cancel", *ids[:-1])
    await_state(box, ids[-1], "running")


def test_on_end_hears_once_of_each_kind_of_ending(box):
    hook = [
        "--on-end",
        'echo "$GPUSEAT_END_NAME $GPUSEAT_END_STATE $GPUSEAT_END_STATUS" >> ends; echo told; exit 3',
    ]
    killed = submit(box, "--name=a", *hook, *HOLD)
    failed = submit(box, "--name=b", *hook, "--", "sh", "-c", "exit 7")
    submit(box, "--name=c", *hook, "--after", failed, "--", "true")
    box.succeed("queue", "cancel", submit(box, "--name=d", *hook, "--", "true"))
    done = submit(box, "--name=e", *hook, "--", "true")
    await_state(box, killed, "running")
    os.kill(box.pid_of("gpuseat-job"), signal.SIGKILL)
    box.succeed("queue", "wait", done)
    box.assert_clean()
    ends = sorted((box.path / "ends").read_text().splitlines())
    assert ends == ["a interrupted ", "b failed 7", "c skipped ", "d cancelled ", "e done 0"]
    log = box.succeed("queue", "log", done)
    assert (log.startswith("told\n"), "ended with status 3" in log) == (True, True)


def test_a_job_gives_up_after_its_wait(box):
    request(box, 1)
    patient = submit(box, "--", "true")
    for job in submit(box, "--wait=0.1s", "--", "true"), submit(box, "--no-wait", "--", "true"):
        assert box.gpuseat("queue", "wait", job).returncode == 125
        assert "not free" in box.succeed("queue", "log", job)
    assert jobs(box)[patient]["state"] == "waiting"


@pytest.mark.parametrize("start", [["run", "--reserve=1"], ["submit"]], ids=["request", "job"])
def test_a_short_one_backfills(box, start):
    box.use_driver(2)
    request(box, 1, "--time-limit=2h")
    large = submit(box, "--reserve=2", "--", "true")
    submit(box, "--reserve=2", "--", "true")
    box.succeed(*start, "--time-limit=1h", "--", "touch", "short")
    assert wait_until((box.path / "short").exists)
    assert jobs(box)[large]["state"] == "waiting"


def test_a_running_job_is_not_queued_twice(box):
    job = submit(box, *HOLD)
    assert_refused(box.gpuseat("queue", "requeue", job), "has not ended")


def test_priority_moves_a_waiter_within_what_the_site_gives(box):
    holder, first, second, third = (request(box, 1) for _ in range(4))
    box.succeed("queue", "priority", entry_of(box, third)["id"], 5)
    box.succeed("queue", "priority", entry_of(box, first)["id"], -5)
    box.env["GPUSEAT_SITE"] = box.write("site.toml", "[reserve.priority]\nnobody-here = 9\n")
    assert_refused(box.gpuseat("queue", "priority", entry_of(box, second)["id"], 1), "0 or less")
    for leaves, follows in [(holder, third), (third, second), (second, first)]:
        leaves.kill()
        assert gpus_of(follows) == "0"


def test_extend_adds_time_within_the_sites_limit(box):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", '[reserve]\nmax-time = "2h"\n')

    def is_extended(scale):
        job = submit(box, f"--time-limit={scale}s", *HOLD)
        if box.gpuseat("queue", "extend", job, "1h").returncode != 0:
            return False
        assert_refused(box.gpuseat("queue", "extend", job, "1h"), "2h")
        time.sleep(scale * 1.2)
        return jobs(box)[job]["state"] == "running"

    with_time_enough(is_extended)


def test_a_waiter_has_an_estimate_where_limits_give_one(box):
    holder = request(box, 1, "--time-limit=1h")
    first, second, third = request(box, 1, "--time-limit=2h"), request(box, 1), request(box, 1)
    assert "starts within 3" in read_until(second.stderr, "waits for")
    since = entry_of(box, holder)["since"]
    starts = [entry_of(box, one)["estimated_start"] for one in (first, second, third)]
    assert starts == [since + 3600, since + 3 * 3600, None]
    assert "STARTS WITHIN" in box.succeed("queue")
