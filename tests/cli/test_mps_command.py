"""`gpuseat mps start|stop|status|env`, on the stand-ins."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from make_node import gpu_uuid
from sandbox import APP, GPUSEAT, ROOT, assert_refused, reports
from test_mps import by_hand


def daemons(box, **options):
    return json.loads(box.succeed("mps", "status", "--json", **options))["daemons"]


def servers(box):
    return [daemon["servers"][0]["pid"] for daemon in daemons(box)]


@pytest.mark.parametrize("uuids", [True, False])
def test_start_two_runs_and_stop_each_safe_to_repeat(box, uuids):
    box.use_gpus(2, uuids=uuids)
    for _ in range(2):
        result = box.gpuseat("mps", "start")
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    first, second = servers(box)
    assert '"mps": "adopt"' in box.succeed("run", "--dry-run", "--json", "-n", 2)
    assert [rank["server"] for rank in reports(box.succeed("run", "-n", 4, "--", *APP))] == [
        first,
        first,
        second,
        second,
    ]
    assert [rank["server"] for rank in reports(box.succeed("run", "-n", 2, "--", *APP))] == [first, second]
    assert (servers(box), len(box.events("daemon"))) == ([first, second], 2)
    for _ in range(2):
        assert box.succeed("mps", "stop") == ""
        assert not list(box.runtime.glob("mps-*"))
    assert "no MPS daemon" in box.succeed("mps", "status")
    box.assert_clean()


def test_status_lists_clients_shares_and_faults(box):
    box.succeed("mps", "start", "--share", 50, "--mem-limit", "2G")
    _, client = box.start_app("--share", 25)
    (daemon,) = daemons(box)
    assert (daemon["gpus"], daemon["mask"], daemon["started_by"]) == ("0", gpu_uuid(0), "mps start")
    clients = [{"pid": client["pid"], "name": "python3", "share": 25}]
    assert daemon["servers"] == [
        {"pid": client["server"], "state": "ACTIVE", "fault": False, "share": 50, "clients": clients}
    ]
    assert box.events("set_device_pinned_mem_limit")[0][2:4] == ["0", "2048M"]
    Path(daemon["directory"], "fault").touch()
    assert daemons(box)[0]["servers"][0]["fault"]
    table = box.succeed("mps", "status")
    assert "FAULT" in table and f"client {client['pid']}" in table


def test_an_unverified_share_is_refused_at_start_and_at_run(box):
    assert_refused(box.gpuseat("mps", "start", "--share", 33), "nearest safe share")
    box.succeed("mps", "start", "--share", 33, "--share-unchecked")
    assert_refused(box.gpuseat("run", "--", *APP), "share of 33")


@pytest.mark.parametrize("uuids", [True, False])
def test_env_attaches_a_plain_program(box, uuids):
    box.use_gpus(2, uuids=uuids)
    assert_refused(box.gpuseat("mps", "env"), "gpuseat mps start")
    box.succeed("mps", "start")
    assert_refused(box.gpuseat("mps", "env"), "--gpus")
    script = 'eval "$(gpuseat mps env --gpus 1)"; "$@"; gpuseat run -- "$@"; gpuseat mps start'
    result = box.call(["sh", "-ec", script, "sh", *APP])
    assert (result.returncode, result.stderr) == (0, "")
    for rank in reports(result.stdout):
        assert (rank["server"], rank["env"]["CUDA_VISIBLE_DEVICES"]) == (
            servers(box)[1],
            gpu_uuid(1) if uuids else "1",
        )
    box.succeed("mps", "stop", "--gpus", 1)
    assert [daemon["gpus"] for daemon in daemons(box)] == ["0"]


def test_one_daemon_for_all_gpus_serves_every_kind_of_run(box):
    box.use_gpus(2)
    box.succeed("mps", "start", "--visible", "all")
    (server,) = servers(box)
    for ranks in (1, 4):
        assert {rank["server"] for rank in reports(box.succeed("run", "-n", ranks, "--", *APP))} == {server}
    assert f"CUDA_VISIBLE_DEVICES={gpu_uuid(0)},{gpu_uuid(1)}" in box.succeed("mps", "env")


def test_a_rank_that_sees_several_gpus_is_told_why_it_has_no_daemon(box):
    box.use_gpus(2)
    box.succeed("mps", "start")
    assert "--visible all" in box.gpuseat("run", "--", *APP).stderr


def test_stop_does_not_wait_for_clients_or_kill_them(box):
    box.succeed("mps", "start")
    process, _ = box.start_app()
    result = box.gpuseat("mps", "stop")
    assert (result.returncode, process.poll()) == (0, None)
    assert "still in use" in result.stderr
    box.release()
    box.assert_clean()


def test_stop_ends_a_daemon_that_will_not_quit(box):
    box.succeed("mps", "start", env={"FAKE_MPS": "stubborn"})
    box.succeed("mps", "stop")
    box.assert_clean()


def test_stop_touches_only_this_jobs_own(box):
    site = by_hand(box)
    box.succeed("mps", "start", env={"PBS_JOBID": "1"})
    assert "already running" in box.gpuseat("mps", "start", env=site).stderr
    box.succeed("mps", "stop", env=site)
    assert [daemon["started_by"] for daemon in daemons(box, env=site)] == ["mps start", "other"]
    assert not box.events("quit")


def test_in_a_job_the_daemon_ends_with_the_job_script(box):
    result = box.call(
        ["sh", "-ec", 'gpuseat mps start; "$@"; true', "sh", GPUSEAT, "run", "--", *APP], {"LSB_JOBID": "1"}
    )
    assert reports(result.stdout)[0]["server"]
    box.assert_clean()


def test_a_start_that_cannot_work_leaves_nothing(box):
    assert_refused(box.gpuseat("mps"), "start, stop, status, env")
    assert_refused(box.gpuseat("mps", "start", env={"FAKE_MPS": "dies"}), "died")
    box.assert_clean()
    box.without_mps()
    assert_refused(box.gpuseat("mps", "start"), "MPS is missing")
    box.use_gpus(0)
    assert_refused(box.gpuseat("mps", "start"), "no GPU")


@pytest.mark.skipif(
    subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode != 0,
    reason="needs UTS namespaces",
)
@pytest.mark.parametrize("launcher", ["pbsdsh", "blaunch"])
def test_all_nodes_under_pbs_and_lsf(box, launcher):
    (box.path / launcher).symlink_to(ROOT / "tests/fakes/task_launcher.sh")
    box.env["PATH"] += f":{box.path}"
    pbs = {"PBS_JOBID": "1.head", "PBS_NODEFILE": box.write("nodes", "n1\nn1\nn2\nn2\n")}
    box.env |= pbs if launcher == "pbsdsh" else {"LSB_JOBID": "1", "LSB_MCPU_HOSTS": "n1 2 n2 2"}
    assert_refused(
        box.gpuseat("mps", "start", "--all-nodes", env={"FAKE_MPS": "refuses"}), "failed on some node"
    )
    box.assert_clean()

    box.succeed("mps", "start", "--all-nodes")
    on_n2 = ["unshare", "--uts", "sh", "-c", f"hostname n2; gpuseat run -- {shlex.join(APP)}"]
    assert reports(box.call(on_n2).stdout)[0]["state"] == "ACTIVE"
    assert len(box.events("daemon")) == 2
    box.succeed("mps", "stop", "--all-nodes")
    box.assert_clean()
