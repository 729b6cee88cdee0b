"""A submitted job depends on nothing but its own record, and costs no process while it waits."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from contention import USERS, as_user, open_to_users
from reservations import await_state, entry_of, gpus_of, jobs, needs_root, queue, request, submit
from sandbox import APP, GPUSEAT, assert_refused, reports, stop, wait_until

HOLD = ["--", *APP, "until=go"]


@pytest.fixture(autouse=True)
def one_gpu(box):
    box.use_driver(1)


def numbered_jobs(box, count, *flags):
    return [submit(box, *flags, "--", "sh", "-c", f"echo {number} >> order") for number in range(count)]


def order(box):
    return [int(word) for word in (box.path / "order").read_text().split()]


def helpers(box):
    return sorted(name for name in box.processes().values() if name.startswith("gpuseat-"))


def delete_files(box, job):
    for path in box.path.glob(f".local/state/gpuseat/jobs/*/{job}.*"):
        path.unlink()


def unshared(*flags):
    command = ["unshare", *flags]
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("no namespace can be made here")
    return command


def test_a_long_queue_takes_two_processes_and_few_files_and_keeps_its_turns(box):
    holder = request(box, 1)
    ids = numbered_jobs(box, 20)
    between = box.start([GPUSEAT, "run", "--reserve=1", "--", "sh", "-c", "echo -1 >> order"])
    assert wait_until(lambda: entry_of(box, between))
    ids += [entry_of(box, between)["id"], *numbered_jobs(box, 20)]
    assert [one["id"] for one in queue(box)["waiters"]] == ids
    assert wait_until(lambda: helpers(box) == ["gpuseat-guard"] * 2 + ["gpuseat-queue", "gpuseat-standby"])
    assert len(list(box.path.glob("reserve/gpuseat-request-*"))) == 3
    holder.kill()
    box.succeed("queue", "wait")
    assert order(box) == [*range(20), -1, *range(20)]
    box.assert_clean()
    assert [*box.path.glob("reserve/gpuseat-[!u]*"), *box.path.glob("gpuseat-jobs-*")] == []


@needs_root
def test_another_user_sees_every_waiting_job_and_no_command(box):
    gpuseat = open_to_users(box)
    request(box, 1, "--time-limit=1h")
    ids = numbered_jobs(box, 5, "--time-limit=1h")
    other = request(box, 1, gpuseat=gpuseat, **as_user(USERS[1]))
    seen = json.loads(box.call([gpuseat, "queue", "--json"], {"HOME": ""}, **as_user(USERS[1])).stdout)
    assert [(one["id"], one["command"]) for one in seen["waiters"][1:]] == [(job, "") for job in ids]
    assert entry_of(box, other)["estimated_start"] == seen["holders"][0]["since"] + 3600


def test_the_owner_sees_them_all_even_without_a_backlog(box):
    request(box, 1)
    ids = numbered_jobs(box, 3, "--history-dir=node.xml")
    assert [one["id"] for one in queue(box)["waiters"]] == ids


def test_a_job_for_another_card_is_not_hidden_by_those_before_it(box):
    box.use_driver(2)
    request(box, 1, "--gpus=0")
    for hours in range(1, 13):
        submit(box, "--gpus=0", f"--time-limit={hours}h", "--", "true")
    box.succeed("queue", "wait", submit(box, "--gpus=1", "--", "true"))


def test_jobs_that_an_outsider_keeps_waiting_get_no_processes_and_let_others_pass(box):
    box.use_driver(2)
    outsider = box.start_sleeper()
    box.set_load(f"memory=100 process={outsider.pid}:100", "memory=0")
    numbered_jobs(box, 6, "--reserve=2")
    passing = request(box, 1)
    assert gpus_of(passing) == "1"
    assert helpers(box).count("gpuseat-job") == 1
    passing.kill()
    box.set_load("memory=0", "memory=0")
    box.succeed("queue", "wait")
    assert order(box) == list(range(6))


@pytest.mark.parametrize("name", ["gpuseat-job", "gpuseat-guard"])
def test_a_job_whose_processes_are_killed_before_its_start_waits_on(box, name):
    outsider = box.start_sleeper()
    box.set_load(f"memory=100 process={outsider.pid}:100")
    (job,) = numbered_jobs(box, 1)
    assert wait_until(lambda: "without a reservation" in box.succeed("queue"))
    os.kill(box.pid_of(name), signal.SIGKILL)
    box.set_load("memory=0")
    box.succeed("queue", "wait", job)
    assert order(box) == [0]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
@pytest.mark.parametrize("name", ["gpuseat-queue", "gpuseat-standby"])
def test_either_of_the_two_processes_is_replaced_without_a_command(box, name, number):
    running = submit(box, *HOLD)
    numbered_jobs(box, 3)
    await_state(box, running, "running")
    standby = box.pid_of("gpuseat-standby")
    os.kill(box.pid_of(name), number)
    assert wait_until(lambda: box.processes().get(standby) != "gpuseat-standby")
    box.release()
    box.assert_clean()
    assert order(box) == [0, 1, 2]
    assert {job["state"] for job in jobs(box).values()} == {"done"}


def signal_both(box, number):
    both = [box.pid_of("gpuseat-standby"), box.pid_of("gpuseat-queue")]
    stop(both[1])
    for pid in both:
        os.kill(pid, number)
    assert wait_until(lambda: both[0] not in box.processes())
    box.call(["kill", "-CONT", both[1]])
    assert wait_until(lambda: both[1] not in box.processes())


def test_after_both_were_killed_the_next_command_goes_on_from_the_log(box):
    holder = request(box, 1)
    numbered_jobs(box, 3)
    signal_both(box, signal.SIGKILL)
    holder.kill()
    box.succeed("queue", "wait")
    assert order(box) == [0, 1, 2]


def test_after_both_were_told_to_stop_the_jobs_are_interrupted_and_stay_so(box):
    holder = request(box, 1)
    ids = numbered_jobs(box, 2)
    signal_both(box, signal.SIGTERM)
    later = submit(box, "--", "true")
    holder.kill()
    box.succeed("queue", "wait", later)
    assert [jobs(box)[job]["state"] for job in ids] == ["interrupted"] * 2
    assert box.succeed("queue", "requeue").split() == ids
    box.succeed("queue", "wait", *ids)


def test_a_program_that_a_shutdown_reaches_first_is_interrupted(box):
    job = submit(box, "--", "sh", "-c", "echo $$ > pid.new; mv pid.new pid; exec sleep 600")
    assert wait_until((box.path / "pid").exists)
    program, process = int((box.path / "pid").read_text()), box.pid_of("gpuseat-job")
    stop(process)
    os.kill(program, signal.SIGTERM)
    assert wait_until(lambda: program not in box.processes())
    for number in (signal.SIGTERM, signal.SIGCONT):
        os.kill(process, number)
    await_state(box, job, "interrupted")


@pytest.mark.parametrize("amount", ["1", "1/2"])
def test_a_job_leaves_the_reservation_that_it_was_submitted_in(box, amount):
    box.use_driver(3)
    script = f"gpuseat submit --reserve=2 -- {' '.join(APP)} until=go > id; echo; exec sleep 600"
    mask = {"CUDA_VISIBLE_DEVICES": "1,2", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    shell = box.start([GPUSEAT, "run", "--reserve", amount, "--", "sh", "-c", script], mask)
    assert shell.stdout.readline() == "\n"
    job = (box.path / "id").read_text().strip()
    box.succeed("queue", "cancel", entry_of(box, shell)["id"])
    (report,) = wait_until(lambda: reports(box.succeed("queue", "log", job)))
    assert (report["env"]["GPUSEAT_SEAT_GPUS"], report["env"]["GPUSEAT_SEAT_RESERVATION"]) == ("1,2", job)
    assert "CUDA_MPS_PIPE_DIRECTORY" not in report["env"]
    box.release()
    box.succeed("queue", "wait", job)


def test_a_job_submits_its_follower(box):
    submit(box, "--name=first", "--", GPUSEAT, "submit", "--after=first", "--", "touch", "ran")
    assert wait_until((box.path / "ran").exists)
    box.assert_clean()


def test_a_follower_outlasts_the_files_of_the_job_before_it(box):
    first = submit(box, *HOLD)
    second = submit(box, "--after", first, "--", "true")
    await_state(box, first, "running")
    dispatcher = box.pid_of("gpuseat-queue")
    assert wait_until(lambda: "gpuseat-reaper" in helpers(box))
    stop(dispatcher)
    box.release()
    box.succeed("queue", "wait", first)
    delete_files(box, first)
    os.kill(dispatcher, signal.SIGCONT)
    for _ in range(2):
        box.succeed("queue", "wait", second)
        box.succeed("queue", "requeue", second)


def test_settings_are_those_of_the_submission_and_the_directory_is_the_one_of_that_name(box):
    holder = request(box, 1)
    settings = box.write("settings.toml", '[env]\nWHEN = "then"\n')
    script = f"mkdir build; cd build; gpuseat submit --config={settings} -- sh -c 'echo $WHEN > out'"
    job = box.call(["sh", "-c", script]).stdout.strip()
    os.remove(settings)
    (box.path / "build").rmdir()
    holder.kill()
    assert box.gpuseat("queue", "wait", job).returncode == 125
    assert "cannot enter" in box.succeed("queue", "log", job)
    (box.path / "build").mkdir()
    box.succeed("queue", "requeue", job)
    box.succeed("queue", "wait", job)
    assert (box.path / "build/out").read_text() == "then\n"


@pytest.mark.parametrize("replaced", [True, False], ids=["replaced", "removed"])
def test_a_job_outlasts_gpuseats_file(box, replaced):
    holder = request(box, 1)
    copy = shutil.copy(GPUSEAT, box.path / "gpuseat")
    job = box.call([copy, "submit", "--reserve=1/2", "--", *APP]).stdout.strip()
    os.remove(copy)
    if replaced:
        shutil.copy(GPUSEAT, copy)
    holder.kill()
    box.succeed("queue", "wait", job)
    assert reports(box.succeed("queue", "log", job))[0]["state"] == "ACTIVE"


def test_each_job_has_the_limits_and_niceness_of_its_own_submitter(box):
    holder = request(box, 1)
    show = "gpuseat submit -- sh -c 'echo $(ulimit -n) $(nice) >> seen'"
    for before in ("ulimit -n 200; nice -n 3", "ulimit -n 300;"):
        box.call(["sh", "-c", f"{before} {show}"])
    holder.kill()
    box.succeed("queue", "wait")
    assert (box.path / "seen").read_text() == f"200 {min(os.nice(0) + 3, 19)}\n300 {os.nice(0)}\n"


@needs_root
def test_states_are_true_from_a_container(box):
    inside = [*unshared("--pid", "--fork", "--mount-proc"), GPUSEAT]
    running, waiting, unwanted = submit(box, *HOLD), submit(box, "--", "true"), submit(box, "--", "true")
    await_state(box, running, "running")
    assert box.call([*inside, "queue", "cancel", unwanted]).returncode == 0
    seen = json.loads(box.call([*inside, "queue", "history", "--json"]).stdout)["jobs"]
    assert [job["state"] for job in seen] == ["running", "waiting", "cancelled"]
    # Its processes go with the container.
    lost = box.call([*inside, "submit", "--", "true"]).stdout.strip()
    assert jobs(box)[lost]["state"] == "interrupted"
    waiter = box.start([*inside, "queue", "wait", running, waiting])
    box.release()
    assert waiter.wait(60) == 0


@needs_root
def test_on_a_full_disk_jobs_end_as_they_did_and_a_refused_one_leaves_nothing(box):
    mount = "mkdir small; mount -t tmpfs -o size=256k none small; echo; exec sleep 600"
    keeper = box.start([*unshared("--mount"), "sh", "-c", mount])
    keeper.stdout.readline()

    def inside(*arguments, pad=0):
        command = ["nsenter", f"--target={keeper.pid}", "--mount", "--wd", GPUSEAT, *arguments]
        return box.call(command, {"XDG_STATE_HOME": str(box.path / "small"), "PAD": "x" * pad})

    holder = request(box, 1)
    # For some of these lengths, the end falls into a block of its own.
    ids = [inside("submit", "--", "true", pad=pad).stdout.strip() for pad in range(0, 4096, 256)]
    small = f"/proc/{keeper.pid}/root{box.path}/small"
    box.call(["sh", "-c", f"cat /dev/zero > {small}/filler"])
    before = box.call(["find", small]).stdout
    assert_refused(inside("submit", "--", "true"), "No space")
    assert box.call(["find", small]).stdout == before
    assert inside("queue", "cancel", ids[1]).returncode == 0
    holder.kill()
    inside("queue", "wait")
    seen = json.loads(inside("queue", "history", "--json").stdout)["jobs"]
    assert [job["state"] for job in seen] == ["done", "cancelled"] + ["done"] * 14
