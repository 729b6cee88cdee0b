"""MPS under `run`, on the stand-in control program."""

import contextlib
import fcntl
import os
import signal
import subprocess
from pathlib import Path

import pytest
from sandbox import (
    APP,
    CONTROL,
    CPUS,
    GPUSEAT,
    MPICH,
    OPEN_MPI,
    as_rank,
    assert_refused,
    expand,
    reports,
    unless_sanitized,
    wait_until,
)
from storm import KINDS, storm


def by_hand(box, **more):
    """A daemon that the site or the user started."""
    env = {"CUDA_MPS_PIPE_DIRECTORY": str(box.path / "site"), "CUDA_MPS_LOG_DIRECTORY": str(box.path)}
    (box.path / "site").mkdir()
    box.start([CONTROL, "-d"], env | more).wait()
    assert wait_until((box.path / "site/control").exists)
    return env


@pytest.mark.parametrize(
    "start",
    [[*OPEN_MPI, "-n", 6, GPUSEAT, "run"], [*MPICH, "-n", 6, GPUSEAT, "run"], [GPUSEAT, "run", "-n", 6]],
)
def test_field_case_18_one_daemon_for_each_gpu_and_nothing_left(box, start):
    box.use_gpus(2)
    result = box.call([*start, "--", *APP, "sleep=0.7"])
    ranks = reports(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == list("000111")
    assert all(rank["state"] == "ACTIVE" for rank in ranks)
    masks = {event[2]: event[3] for event in box.events("daemon")}
    assert all(
        masks[rank["env"]["CUDA_MPS_PIPE_DIRECTORY"]] == "mask=" + rank["env"]["GPUSEAT_SEAT_UUIDS"]
        for rank in ranks
    )
    box.assert_clean()


def test_the_daemon_inherits_no_descriptor_narrow_mask_or_limit(box):
    env = {"CUDA_MPS_PROTOCOL_VERSION": "3", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "25"}
    box.call([*OPEN_MPI, "-n", 2, GPUSEAT, "run", "--", *APP, "sleep=0.3"], env)
    facts = dict(word.split("=") for word in box.events("daemon")[0][3:])
    assert (expand(facts["cpus"]), facts["protocol"], facts["descriptors"]) == (CPUS, "2", "3")
    box.assert_clean()


@pytest.mark.parametrize("fault", ["slow", "initializing", "old", "stubborn"])
def test_field_case_12_no_rank_runs_before_its_server_is_active(box, fault):
    ranks = reports(box.succeed("run", "-n", 3, "--", *APP, env={"FAKE_MPS": fault}))
    assert [rank["state"] for rank in ranks] == ["ACTIVE"] * 3
    box.assert_clean()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refuses", "ended at once"),
        ("dies", "that the stand-in made up"),
        ("mute", "no answer"),
        ("no-server", "could not start"),
    ],
)
def test_field_case_12_a_failed_daemon_is_shown_and_its_log_kept(box, fault, cause):
    env = {"FAKE_MPS": fault, "GPUSEAT_MPS_TIMEOUT": "2s" if fault == "mute" else "20s"}
    result = box.gpuseat("run", "--mps", "on", "--", *APP, env=env)
    assert_refused(result, cause)
    (log,) = box.runtime.glob("*-failed.log")
    assert str(log) in result.stderr and cause in log.read_text()

    result = box.gpuseat("run", "-n", 2, "--share", 50, "--", *APP, env=env)
    assert (result.returncode, result.stderr.count("time-slice")) == (0, 1)
    assert not any(name.startswith("CUDA_MPS") for rank in reports(result.stdout) for name in rank["env"])
    box.assert_clean()


def test_a_missing_mps_warns_or_fails(box):
    box.without_mps()
    result = box.gpuseat("run", "-n", 2, "--", *APP)
    assert (result.returncode, len(reports(result.stdout)), result.stderr.count("MPS is missing")) == (
        0,
        2,
        1,
    )
    assert_refused(box.gpuseat("run", "--mps", "on", "--", *APP), "MPS is missing")


def test_logs_are_kept_where_asked(box):
    box.succeed("run", "-n", 2, "--mps-log-dir", "my logs", "--", *APP)
    box.assert_clean()
    (log,) = box.path.glob("my logs/*gpu0/control.log")
    assert "Exit with status 0" in log.read_text()


def test_field_case_18_any_rank_starts_it_and_the_last_one_out_stops_it(box):
    first, early = box.start_app(env=as_rank(3, 4))
    second, late = box.start_app(env=as_rank(1, 4))
    first.kill()
    first.wait()
    assert box.start_app(steps=[], env=as_rank(0, 4))[1]["server"] == early["server"] == late["server"]
    assert not box.events("quit")
    second.kill()
    box.assert_clean()
    assert len(box.events("quit")) == 1


def test_field_case_15_a_daemon_is_private_to_a_user_and_a_job(box):
    jobs = [
        {},
        {},
        {"PBS_JOBID": "1"},
        {"SLURM_JOB_ID": "2", "SLURM_STEP_ID": "0"},
        {"SLURM_JOB_ID": "2", "SLURM_STEP_ID": "1"},
    ]
    ranks = [box.start_app("--mps", "on", env=job)[1] for job in jobs]
    assert ranks[0]["server"] == ranks[1]["server"]
    assert len({rank["server"] for rank in ranks}) == 4
    assert Path(ranks[0]["env"]["CUDA_MPS_PIPE_DIRECTORY"]).stat().st_mode & 0o777 == 0o700
    box.release()
    box.assert_clean()


def test_field_case_19_tmpdir_does_not_lengthen_the_socket(box):
    long = box.path / ("x" * 90)
    long.mkdir()
    assert reports(box.succeed("run", "--mps", "on", "--", *APP, env={"TMPDIR": str(long)}))[0]["server"]
    assert_refused(box.gpuseat("run", "--mps", "on", "--runtime-dir", long, "--", *APP), "85 bytes")


def test_a_ranks_child_keeps_the_daemon(box):
    process = box.start(
        [
            GPUSEAT,
            "run",
            "--mps",
            "on",
            "--",
            "sh",
            "-c",
            '"$@" until=go & until [ -e leave ]; do sleep 0.01; done',
            "sh",
            *APP,
        ],
        as_rank(0, 1),
    )
    assert reports(process.stdout.readline())[0]["server"]
    box.write("leave", "")
    process.wait()
    assert wait_until(lambda: box.events("get_client_list"))
    assert not box.events("quit")
    box.release()
    box.assert_clean()


@pytest.mark.parametrize("victim", ["gpuseat-keeper", "daemon"])
def test_the_next_launch_recovers_from_a_killed_keeper_or_daemon(box, victim):
    box.start_app("--mps", "on")
    keepers = [pid for pid, name in box.processes().items() if name == victim]
    pid = keepers[0] if keepers else int(box.events("daemon")[0][1])
    os.kill(pid, signal.SIGKILL)
    assert wait_until(lambda: pid not in box.processes())
    assert box.start_app("--mps", "on")[1]["state"] == "ACTIVE"
    box.release()
    box.assert_clean()


def test_field_case_16_a_faulted_server_names_its_clients_and_spares_other_gpus(box):
    box.use_gpus(2)
    _, damaged = box.start_app("--mps", "on", "--gpus", 0)
    Path(damaged["env"]["CUDA_MPS_PIPE_DIRECTORY"], "fault").touch()
    assert wait_until(lambda: box.gpuseat("run", "--mps", "on", "--gpus", 0, "--", "true").returncode)
    assert_refused(box.gpuseat("run", "--mps", "on", "--gpus", 0, "--", *APP), "faulted", str(damaged["pid"]))
    assert reports(box.succeed("run", "--mps", "on", "--gpus", 1, "--", *APP))[0]["state"] == "ACTIVE"


def test_field_case_17_clients_are_terminated_before_they_are_signalled(box):
    process, first = box.start_app("-n", 2)
    second = reports(process.stdout.readline())[0]
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert set(box.terminated()) == {first["pid"], second["pid"]}
    box.assert_clean()


def test_field_case_15_a_running_daemon_is_adopted_and_never_stopped(box):
    env = by_hand(box)
    assert '"mps": "adopt"' in box.succeed("run", "--dry-run", "--json", "-n", 2, env=env)
    ranks = reports(box.succeed("run", "-n", 2, "--", *APP, env=env))
    assert {rank["server"] for rank in ranks} == {int(box.events("server")[0][1])}
    assert (len(box.events("daemon")), box.events("quit")) == (1, [])
    assert reports(box.succeed("run", "--mps", "off", "--", *APP, env=env))[0]["server"] is None


def test_field_case_21_an_adopted_daemons_share_is_checked(box):
    env = by_hand(box, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="33")
    assert_refused(
        box.gpuseat("run", "-n", 2, "--", *APP, env=env), "share of 33", "nearest safe share is 27"
    )
    assert len(reports(box.succeed("run", "-n", 2, "--share-unchecked", "--", *APP, env=env))) == 2


def test_a_dead_pipe_directory_is_named_and_replaced(box):
    result = box.gpuseat("run", "-n", 2, "--", *APP, env={"CUDA_MPS_PIPE_DIRECTORY": str(box.path)})
    assert "no MPS daemon answers" in result.stderr
    assert all(rank["server"] for rank in reports(result.stdout))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's directory")
def test_another_users_daemon_is_not_adopted(box):
    env = by_hand(box)
    os.chown(box.path / "site", 65534, 65534)
    result = box.gpuseat("run", "-n", 2, "--", *APP, env=env)
    assert "belongs to another user" in result.stderr
    assert not any(event[-1].endswith("site") for event in box.events("client"))


def test_without_uuids_each_gpu_still_has_its_daemon(box):
    box.use_gpus(2, uuids=False)
    ranks = reports(box.succeed("run", "-n", 4, "--", *APP))
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["0", "0", "1", "1"]
    assert len({rank["server"] for rank in ranks}) == 2


def test_a_storm_of_launches_leaves_nothing(box):
    launches = int(os.environ.get("GPUSEAT_TEST_LAUNCHES", 60))
    assert set(storm(box, launches, seed=1)) == set(KINDS)


def test_a_daemon_whose_files_are_removed_as_it_starts_is_started_again(box):
    process = box.start([GPUSEAT, "run", "--mps=on", "--", *APP], {"FAKE_MPS": "slow"})
    assert wait_until(lambda: box.events("daemon"))
    box.call(["rm", "-rf", box.runtime])
    output, errors = process.communicate(timeout=60)
    assert ([rank["state"] for rank in reports(output)], errors) == (["ACTIVE"], "")
    box.assert_clean()


@pytest.mark.parametrize("command", ["get_server_list", "start_server", "get_server_status"])
def test_a_daemon_is_started_again_if_a_cleaner_has_removed_only_its_socket_so_far(box, command):
    result = box.gpuseat("run", "--mps=on", "--", *APP, env={"FAKE_MPS": f"cleaned-at-{command}"})
    assert ([rank["state"] for rank in reports(result.stdout)], result.stderr) == (["ACTIVE"], "")
    assert (len(box.events("cleaned")), len(box.events("daemon"))) == (1, 2)
    box.assert_clean()
    assert not list(box.runtime.glob("*.log"))


def launch_that_waits_for_its_turn(box, env=None):
    """And the descriptor that holds it up."""
    turn = os.open(box.runtime, os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    process = box.start([GPUSEAT, "run", "--mps=on", "--", *APP], env=env)

    def waits():
        with contextlib.suppress(OSError):
            held = [file.readlink() for file in Path(f"/proc/{process.pid}/fd").iterdir()]
            return box.runtime in held and ") S " in Path(f"/proc/{process.pid}/stat").read_text()

    assert wait_until(waits)
    return process, turn


def test_a_keeper_gets_no_rival_when_its_files_go_while_a_launch_waits_for_its_turn(box):
    box.succeed("mps", "start")
    (keeper,) = [pid for pid, name in box.processes().items() if name == "gpuseat-keeper"]
    os.kill(keeper, signal.SIGSTOP)
    process, turn = launch_that_waits_for_its_turn(box)
    for path in box.runtime.glob("mps-*"):
        box.call(["rm", "-rf", path])
    os.close(turn)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(0.5)  # time enough to start a rival
    os.kill(keeper, signal.SIGCONT)
    assert [rank["state"] for rank in reports(process.communicate(timeout=60)[0])] == ["ACTIVE"]
    assert len(box.events("daemon")) == 1
    box.succeed("mps", "stop")
    box.assert_clean()


@unless_sanitized  # whose library must be the first
def test_a_keeper_whose_socket_goes_before_it_begins_gets_no_rival_and_makes_another(box, tmp_path):
    box.runtime.mkdir(mode=0o700, exist_ok=True)
    library = tmp_path / "library"
    first, turn = launch_that_waits_for_its_turn(box, {"LD_PRELOAD": str(library)})
    os.mkfifo(library)  # the keeper's loader waits for it
    os.close(turn)
    with library.open("w"):
        library.unlink()
        assert wait_until(lambda: list(box.runtime.glob("mps-*.sock")))
        box.call(["rm", "-rf", box.runtime])
        second = box.start([GPUSEAT, "run", "--mps=on", "--", *APP])
        with contextlib.suppress(subprocess.TimeoutExpired):
            second.wait(0.5)  # time enough to start a rival
        assert not box.events("daemon")
    for process in (first, second):
        assert [rank["state"] for rank in reports(process.communicate(timeout=60)[0])] == ["ACTIVE"]
    box.assert_clean()
