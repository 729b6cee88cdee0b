"""`gpuseat via-pbs` on the stand-in for pbsdsh. tests/cluster has it under a real OpenPBS."""

import os

import pytest
from sandbox import ROOT, assert_refused

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the stand-in's hosts need root")


@pytest.fixture(autouse=True)
def in_a_job(box):
    (box.path / "pbsdsh").symlink_to(ROOT / "tests/fakes/task_launcher.sh")
    box.env["PATH"] += f":{box.path}"
    box.env |= {"PBS_JOBID": "1.head", "PBS_NODEFILE": box.write("nodes", "n1\nn1\nn2\n")}


def test_a_task_gets_the_directory_and_the_variables_and_gives_its_status(box):
    task = 'echo "$(hostname) $(pwd -P) $FROM_MODULE $PBS_TASKNUM"; exit 3'
    env = {"FROM_MODULE": "a\n'b'", "PBS_TASKNUM": "1"}
    assert box.gpuseat("via-pbs", "pbsdsh", "-n", 2, "--", "sh", "-c", task, env=env).returncode == 3
    assert (box.path / "job-output").read_text() == f"n2 {box.path} a\n'b' 00000002\n"
    assert not list(box.path.glob(".gpuseat-*"))


def test_a_launcher_reaches_the_jobs_hosts_and_no_other(box):
    launcher = [
        "via-pbs",
        "sh",
        "-c",
        '"$HYDRA_LAUNCHER_EXEC" -x "$0" echo \'$(hostname)\' "$HYDRA_LAUNCHER"',
    ]
    box.succeed(*launcher, "n2", env={"HYDRA_LAUNCHER": "mine"})
    assert (box.path / "job-output").read_text() == "n2 mine\n"
    assert_refused(box.gpuseat(*launcher, "n3"), "no host of this job")


@pytest.mark.parametrize(
    ("words", "cause"), [("", "no launcher"), ("pbsdsh", "no program"), ("pbsdsh -o -- true", "-o")]
)
def test_a_call_that_cannot_work_is_refused(box, words, cause):
    assert_refused(box.gpuseat("via-pbs", *words.split()), cause)


def test_a_job_whose_scheduler_gives_no_answer_takes_no_card_unless_told(box):
    box.use_driver(2)
    for name in ("qsub", "qstat"):
        box.write(f"mute/{name}", "#!/bin/sh\nexit 1\n")
        (box.path / "mute" / name).chmod(0o755)
    box.env |= {"PBS_JOBID": "9", "PBS_NODEFILE": box.write("nodes", f"{os.uname().nodename}\n")}
    box.env["PATH"] = f"{box.path}/mute:{box.env['PATH']}"
    refused = box.gpuseat("run", "--", "true")
    assert refused.returncode == 125 and "does not answer" in refused.stderr
    assert box.succeed("run", "--gpus=1", "--", "printenv", "GPUSEAT_SEAT_GPUS") == "1\n"
