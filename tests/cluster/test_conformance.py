"""What a centre's user does, under each real scheduler. docs/clusters.md has the table of what each lacks."""

import json
import os
import subprocess

import pytest
from sandbox import GPUSEAT, ROOT, assert_refused, reports, wait_until, with_time_enough
from tasks import PROGRAM, logs, meeting, results, write_tasks

TWO_BY_TWO = "--nodes=2 --ranks-per-node=2 --output=job.out"
# Directories with another bin/mpirun, such as conda environments, separated by colons.
OTHER_MPIS = [prefix for prefix in os.environ.get("GPUSEAT_TEST_MPI", "").split(":") if prefix]
# For what does not depend on cgroups.
each_scheduler = pytest.mark.clusters("slurm", "sge", "pbs", "flux")


def rank(then="true", name="ranks"):
    """PBS keeps a job's output until it ends, so each rank reports to a file."""
    return ["sh", "-c", f"{PROGRAM} >> {name}; {then}"]


def holder(name="ranks", until="go"):
    """Like an MPI program, it ends when its launcher has gone. Grid Engine counts on that."""
    return ["sh", "-c", f"exec setpriv --pdeathsig KILL {PROGRAM} until={until} >> {name}"]


def await_ranks(login, count, name="ranks"):
    def reported():
        return len(reports(login.read(name))) == count

    assert wait_until(lambda: reported() or not login.cluster.jobs(), 300, 0.1) and reported(), login.read(
        "*.out*"
    )
    return reports(login.read(name))


def with_slots_to_spare(login):
    return TWO_BY_TWO + (" --cores-per-rank=2" if login.cluster.name == "sge" else "")


def places(ranks):
    return [(one["host"], one["env"]["GPUSEAT_SEAT_GPUS"]) for one in ranks]


@each_scheduler
def test_a_script_gives_its_program_the_words_and_the_gpus_that_were_asked_for(login):
    argument = "a 'b' $(touch no)\n#SBATCH --bad\n#PBS -bad\n#$ -bad\n#flux: --bad"
    memory = "" if login.cluster.name == "flux" else "--host-mem=1G"
    flags = f"--gpus-per-node=2 --ranks-per-node=1 --output=job.out {memory}"
    login.script(flags, *rank('printf %s "$0" > argument; echo said'), argument)
    assert login.drain() == "said\n"
    assert places(reports(login.read("ranks"))) == [("n1", "0,1")]
    assert (login.read("argument"), login.read("no")) == (argument, "")


def test_ranks_reach_two_nodes_and_share_each_ones_gpu(login):
    for launcher in login.cluster.launchers:
        login.forget("ranks", "steps")
        login.script(f"{TWO_BY_TWO} --share=50", *rank(meeting(4)), more=["--launcher", launcher])
        assert login.drain() == "", launcher
        ranks = reports(login.read("ranks"))
        assert [(one["host"], one["state"]) for one in ranks] == [("n1", "ACTIVE")] * 2 + [
            ("n2", "ACTIVE")
        ] * 2
        assert ranks[0]["server"] == ranks[1]["server"] != ranks[2]["server"] == ranks[3]["server"]
        assert {one["env"]["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] for one in ranks} == {"50"}
        login.assert_clean()
        assert not list(login.box.path.glob(".gpuseat-*"))


@pytest.mark.clusters("sge", "pbs")
def test_ranks_of_several_cores_reach_both_nodes(login):
    login.script(f"{TWO_BY_TWO} --cores-per-rank=2 --gpus-per-node=2", *rank())
    assert login.drain() == ""
    assert places(reports(login.read("ranks"))) == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]


def test_small_jobs_never_have_the_same_gpu(login):
    """Where the scheduler names the cards, three jobs fit on two nodes. Elsewhere each takes a node alone."""
    count = 3 if login.cluster.names_gpus else 2
    flags = "--exclusive=no" if login.cluster.names_gpus else ""
    for job in range(count):
        login.script(f"--output={job}.out {flags}", *holder())
    taken = places(await_ranks(login, count))
    assert len(set(taken)) == count and all(gpus.isdigit() for _, gpus in taken), taken
    assert login.cluster.names_gpus or {host for host, _ in taken} == {"n1", "n2"}
    login.box.release()
    assert login.drain() == ""


@pytest.mark.clusters("slurm", "slurm-cgroups", "pbs-hook", "flux")
def test_ranks_on_a_further_node_keep_off_another_jobs_gpu(login):
    login.script("--exclusive=no --output=other.out", *holder("other"))
    other = places(await_ranks(login, 1, "other"))
    for launcher in login.cluster.launchers:
        login.forget("ranks")
        login.script("--nodes=2 --exclusive=no --output=job.out", *rank(), more=["--launcher", launcher])
        taken = places(await_ranks(login, 2))
        assert [host for host, gpus in taken if gpus.isdigit()] == ["n1", "n2"] and other[0] not in taken, (
            launcher
        )
        assert wait_until(lambda: len(login.cluster.jobs()) == 1, pause=0.1)


@pytest.mark.clusters("sge", "pbs")
def test_on_a_shared_node_a_job_is_refused_unless_it_names_its_gpus(login):
    for number, flags in enumerate(["", "--nodes=2"]):
        login.script(f"--exclusive=no --output={number}.out {flags}", *rank())
        login.drain()
        assert "granted 1 of the 4 GPUs here, and does not say which" in login.read(f"{number}.out")
    assert login.read("ranks") == ""
    login.script("--exclusive=no --output=2.out --gpus=3", *rank())
    login.drain()
    assert places(reports(login.read("ranks"))) == [("n1", "3")]


@pytest.mark.clusters("sge", "pbs", "pbs-hook")
def test_a_job_that_asked_for_no_gpu_sees_none(login):
    by_hand = f"env -u CUDA_VISIBLE_DEVICES {GPUSEAT} run -- {PROGRAM} >> ranks"
    setup = [] if login.cgroups else [by_hand]
    login.script("--gpus-per-node=0 --output=job.out", *rank(), setup=setup)
    login.drain()
    masks = [one["env"]["CUDA_VISIBLE_DEVICES"] for one in reports(login.read("ranks"))]
    assert masks == [""] * (1 + len(setup))


@pytest.mark.clusters("pbs", "pbs-hook")
def test_a_task_of_pbsdsh_that_fails_makes_the_job_fail(login):
    job = login.script(
        "--nodes=2 --launcher=pbsdsh --output=job.out", "sh", "-c", "[ $(hostname) = n1 ] || exit 3"
    )
    login.drain()
    assert "Exit_status = 3" in login.cluster.ask("qstat", "-xf", job)


@each_scheduler
def test_a_batch_on_two_nodes_keeps_each_mpi_task_on_one(login):
    box = login.box
    program = f"sh -c '{PROGRAM}; {meeting(4)}'"
    subprocess.run(["mpicc.openmpi", ROOT / "tests/fakes/mean.c", "-o", box.path / "mean"], check=True)
    write_tasks(
        box, [f"mpirun.mpich -n 2 {program}", f"{program} #gpuseat ranks=2", "mpirun.openmpi -n 2 ./mean 7"]
    )
    batch = ["gpuseat", "batch", "--slots=1", "--task-launcher=mpirun.openmpi -n {ranks}", "tasks"]
    login.script("--nodes=2 --ranks-per-node=2 --output=job.out", *batch)
    output = login.drain()
    batch = results(box, "--status")
    assert batch["done"] == 3, output + login.read("**/*.log")
    assert {task["host"] for task in batch["tasks"][:2]} == {"n1", "n2"}
    for task, log in zip(batch["tasks"][:2], logs(box, batch), strict=False):
        assert [(one["host"], one["state"]) for one in reports(log)] == [(task["host"], "ACTIVE")] * 2
    assert "result 7 on 2" in logs(box, batch)[2]
    login.assert_clean()


@pytest.mark.skipif(not OTHER_MPIS, reason="needs GPUSEAT_TEST_MPI")
@pytest.mark.clusters("slurm", "sge", "pbs")
@pytest.mark.parametrize("prefix", OTHER_MPIS or [None])
def test_another_mpi_starts_a_batch_on_each_node_and_its_tasks_stay_there(login, prefix):
    box = login.box
    box.env["PATH"] = f"{prefix}/bin:{box.env['PATH']}"
    write_tasks(box, [f"mpirun -n 2 sh -c '{PROGRAM}; {meeting(4)}'"] * 2)
    launcher = "--launcher=intelmpi" if os.path.exists(f"{prefix}/bin/cpuinfo") else "--launcher=mpirun"
    login.script(f"{TWO_BY_TWO} {launcher}", "gpuseat", "batch", "--slots=1", "--timeout=2m", "tasks")
    output, batch = login.drain(), results(box, "--status")
    assert batch["done"] == 2, output + login.read("**/*.log")
    assert sorted([one["host"] for one in reports(log)] for log in logs(box, batch)) == [
        ["n1"] * 2,
        ["n2"] * 2,
    ]


@pytest.mark.clusters("slurm", "sge", "pbs")
def test_an_array_keeps_to_its_limit_and_keeps_each_jobs_output(login):
    steps = f"echo 1 >> steps; sleep 0.5; echo index ${login.cluster.index_variable}; echo -1 >> steps"
    login.script("--array=3-4%1 --output=job.out --launcher=none", "sh", "-c", steps)
    assert login.drain() == "index 3\nindex 4\n"
    assert login.read("steps").split() == ["1", "-1"] * 2


@pytest.mark.clusters("slurm", "sge", "pbs")
def test_the_jobs_of_an_array_share_a_batch(login):
    index = login.cluster.index_variable
    write_tasks(login.box, [f"echo {id} ${index} >> ran; {meeting(2)}" for id in range(4)])
    login.script("--array=2 --output=job.out", "gpuseat", "batch", "--slots=1", "tasks")
    output, ran = login.drain(), login.read("ran").split()
    assert (sorted(ran[::2]), set(ran[1::2])) == (list("0123"), {"1", "2"}), output


@pytest.mark.clusters("sge", "pbs", "flux")
def test_a_job_runs_again_while_tasks_are_left(login):
    """Each run has time for one task. test_campaigns.py has this for Slurm, with its warning."""
    write_tasks(login.box, [f"echo {id} >> ran #gpuseat time=2h" for id in range(2)])
    login.script("--requeue --name=job --output=job.out", "gpuseat", "batch", "--slots=1", "tasks")
    assert wait_until(lambda: login.read("ran") == "0\n1\n", 300), login.read("job.o*")
    login.drain()
    assert all(words in login.read("job.o*") for words in ("1 done, 1 to do", "2 done")), login.read("job.o*")


@each_scheduler
def test_a_batch_learns_the_time_limit_from_the_scheduler(login):
    write_tasks(login.box, [f"echo {id} >> ran #gpuseat time=20m" for id in range(2)])
    login.script(
        "--time=10m --launcher=none --output=job.out", "true", setup=[f"{GPUSEAT} batch --slots=1 tasks"]
    )
    assert "time limit" in login.drain()
    assert login.read("ran") == "0\n"


def test_the_daemons_of_mps_start_serve_every_node_and_end_with_the_job(login):
    start = [f"{GPUSEAT} mps start --all-nodes || exit"]
    login.script(with_slots_to_spare(login), *rank(), setup=start)
    assert login.drain() == ""
    assert [one["state"] for one in reports(login.read("ranks"))] == ["ACTIVE"] * 4
    assert len(login.box.events("daemon")) == 2
    login.assert_clean()
    assert not list(login.box.path.glob(".gpuseat-*"))


@each_scheduler
def test_top_shows_the_gpus_of_a_job_or_says_what_to_do_instead(login):
    if not login.cluster.shows_jobs:
        login.box.env["PATH"] = ":".join(login.cluster.path)
        result = login.box.gpuseat("top", "--job", 1)
        assert "squeue" not in result.stderr
        return assert_refused(result, "--job does not work under", "--report")
    login.box.set_load(*(f"gpm2={10 * gpu}" for gpu in range(4)))
    login.script("--output=other.out", *holder("other"))
    await_ranks(login, 1, "other")
    job = login.script("--nodes=2 --output=job.out", *holder())
    await_ranks(login, 2)
    lines = login.call(
        GPUSEAT, "top", "--job", job, "--json", "--count=2", "--interval=0.2"
    ).stdout.splitlines()
    shown = [(gpu["host"], gpu["sm_percent"]) for gpu in json.loads(lines[-1])["gpus"]]
    assert shown == [("n1", 10), ("n2", 0)]
    assert wait_until(lambda: "gpuseat" not in login.box.processes().values())


def test_a_cancelled_job_leaves_nothing(login):
    for number, launcher in enumerate(login.cluster.launchers):
        start = [f"{GPUSEAT} mps start --all-nodes"] * (number == 0)
        job = login.script(
            with_slots_to_spare(login), *holder(f"ranks-{number}"), setup=start, more=["--launcher", launcher]
        )
        await_ranks(login, 4, f"ranks-{number}")
        login.cluster.cancel(job)
        login.drain()
        login.assert_clean()


@each_scheduler
def test_a_job_that_reaches_its_time_limit_leaves_nothing(login):
    def attempt(scale):
        login.forget("ranks")
        is_slurm = login.cluster.name == "slurm"
        job = login.script(f"{TWO_BY_TWO} --time={'1h' if is_slurm else f'{8 * scale}s'}", *holder())
        if is_slurm:
            # It counts minutes. An end time in a few seconds spares most of the wait.
            await_ranks(login, 4)
            login.call("scontrol", "update", f"JobId={job}", "EndTime=now+2")
        login.drain()
        return len(reports(login.read("ranks"))) == 4

    with_time_enough(attempt)
    login.assert_clean()
