"""Campaigns under a real Slurm: jobs that continue themselves, and tasks that are MPI jobs."""

import json
import re

import pytest
from sandbox import GPUSEAT, reports, wait_until
from tasks import PROGRAM, logs, meeting, write_tasks

pytestmark = pytest.mark.clusters("slurm")


def submit(login, flags, batch):
    words = [*flags.split(), "--output=job-%A.out", "--", "gpuseat", "batch", *batch.split(), "tasks"]
    return login.call(GPUSEAT, "script", "--submit", *words).stdout.strip()


def ran(box):
    return (box.path / "ran").read_text().split() if (box.path / "ran").exists() else []


def test_a_job_continues_itself_after_each_warning(login):
    """The warning is sent by hand: bench/batch_requeue.py waits for Slurm's own, which takes minutes."""
    box = login.box
    write_tasks(box, [f"echo {id} >> ran; {PROGRAM} until=go-{id // 2}" for id in range(4)])
    job = submit(login, "--nodes=2 --requeue --report=r", "--slots=1")
    assert wait_until(lambda: len(ran(box)) == 2), login.output(job)
    login.call("scancel", "--signal=URG", job)
    assert wait_until(lambda: login.output(job).count("the scheduler warns") == 2), login.output(job)
    box.write("go-0", "")
    box.write("go-1", "")
    output = login.wait(job, 120)
    assert re.findall(r"^\d done.*", output, re.MULTILINE) == [
        "2 done, 2 to do, of 4 tasks.",
        "4 done, of 4 tasks.",
    ]
    assert sorted(ran(box)) == list("0123")
    assert "of 2" in box.succeed("report", "--html=none", "r")
    login.assert_clean()


@pytest.mark.parametrize(
    ("outer", "inner"), [("srun", "mpirun.mpich"), ("mpirun.openmpi --bind-to none", "mpirun.openmpi")]
)
def test_the_ranks_of_a_task_stay_on_its_node_and_gpu(login, outer, inner):
    box = login.box
    program = f"sh -c '{PROGRAM}; {meeting(4)}'"
    write_tasks(box, [f"{inner} -n 2 {program}", f"{program} #gpuseat ranks=2"])
    line = f"{outer} {GPUSEAT} batch --slots=1 --task-launcher '{inner} -n {{ranks}}' tasks"
    login.wait(login.submit("--nodes=2 --ntasks-per-node=1 --gpus-per-node=1", line))
    batch = json.loads(box.succeed("batch", "--status", "--json", "tasks"))
    assert batch["done"] == 2, logs(box, batch)
    for task, log in zip(batch["tasks"], logs(box, batch), strict=True):
        assert [(rank["host"], rank["state"]) for rank in reports(log)] == [(task["host"], "ACTIVE")] * 2
    login.assert_clean()
