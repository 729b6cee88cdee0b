"""gpuseat under a real Slurm, with real MPI launchers and the stand-in MPS."""

import json
import os
import shlex

import pytest
from sandbox import APP, GPUSEAT, reports, wait_until
from tasks import PROGRAM, meeting, results, write_tasks

pytestmark = pytest.mark.clusters("slurm", "slurm-cgroups")
plain = pytest.mark.clusters("slurm")
LAUNCHERS = ["srun", "mpirun.openmpi", "mpirun.mpich"]
TWO_BY_TWO = "--nodes=2 --ntasks-per-node=2"


def gpus(ranks):
    return " ".join(f"{rank['host']}:{rank['env']['GPUSEAT_SEAT_GPUS']}" for rank in ranks)


def hosts_in_top(login, job):
    lines = login.call(GPUSEAT, "top", "--job", job, "--json", "--count=2", "--interval=0.2").stdout
    return [gpu["host"] for gpu in json.loads(lines.splitlines()[-1])["gpus"]]


def another_job_takes_gpus_0_and_1_of_n2(login):
    other = login.start("srun", "--nodelist=n2", "--gres=gpu:2", *APP, "until=go")
    assert reports(other.stdout.readline())[0]["env"]["SLURM_STEP_GPUS"] == "0,1"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (f"{TWO_BY_TWO} --gres=gpu:4", "n1:0,1 n1:2,3 n2:0,1 n2:2,3"),
        (f"{TWO_BY_TWO} --gpus-per-node=2 --cpu-bind=none", "n1:0 n1:1 n2:0 n2:1"),
        ("--nodes=2 --ntasks=3 --distribution=cyclic --gres=gpu:2", "n1:0 n1:1 n2:0,1"),
        ("--nodes=1 --ntasks=2 --gpus-per-task=1", "n1:0 n1:1"),
        ("--nodes=1 --ntasks=2 --gpus-per-task=1 --gpu-bind=none", "n1:0 n1:1"),
        ("--nodes=1 --ntasks=2 --gres=gpu:4 --gpu-bind=map_gpu:3,1", "n1:3 n1:1"),
    ],
)
def test_srun(login, flags, expected):
    ranks = login.run(flags, "--", *APP)
    assert gpus(ranks) == expected
    assert not set(ranks[0]["cpus"]) & set(ranks[1]["cpus"])
    assert not login.box.events("daemon")


def test_field_case_6_per_task_cgroups_get_advice(login):
    stderr = login.call("srun", "-N1", "-n2", "--gpus-per-task=1", GPUSEAT, "run", "--", "true").stderr
    assert stderr.count("breaks CUDA IPC") == (1 if login.cgroups else 0)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_field_case_2_no_rank_gets_another_jobs_gpu_or_core(login, launcher):
    another_job_takes_gpus_0_and_1_of_n2(login)
    ranks = reports(
        login.batch("--nodes=2 --ntasks-per-node=1 --gres=gpu:2", f"{launcher} gpuseat run -- {PROGRAM}")
    )
    assert gpus(ranks) == "n1:0,1 n2:2,3"
    assert ranks[1]["env"]["CUDA_VISIBLE_DEVICES"] == ("0,1" if login.cgroups else "2,3")
    assert not login.cgroups or ranks[1]["cpus"] == [1]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_with_gpus_per_task_every_rank_has_a_gpu_of_its_job(login, launcher):
    another_job_takes_gpus_0_and_1_of_n2(login)
    flags = f"--nodes=2 --ntasks-per-node={1 if login.cgroups else 2} --gpus-per-task=1"
    for rank in reports(login.batch(flags, f"{launcher} gpuseat run -- {PROGRAM}")):
        assert rank["env"]["GPUSEAT_SEAT_GPUS"] in {"n1": ["0", "1"], "n2": ["2", "3"]}[rank["host"]]


@pytest.mark.clusters("slurm-cgroups")
def test_fifty_runs_leave_nothing(login):
    swept = 0
    for _ in range(50):
        ranks = login.run(f"{TWO_BY_TWO} --gpus-per-node=1", "--", *APP)
        assert [rank["state"] for rank in ranks] == ["ACTIVE"] * 4
        swept += login.assert_clean()
    print(f"{swept} of 50 runs left files for the next gpuseat")


def overlapping_steps():
    step = f"srun --overlap --ntasks=2 --ntasks-per-node=1 gpuseat run --mps $MODE -- {PROGRAM}"
    return f"""{step} until=go > first & until [ "$(wc -l < first)" = 2 ]; do sleep 0.05; done
               {step}; touch go; wait; cat first"""


def test_overlapping_steps_have_daemons_of_their_own(login):
    ranks = reports(
        login.batch(f"{TWO_BY_TWO} --gpus-per-node=1", "MODE=on; :>first\n" + overlapping_steps())
    )
    assert len({rank["server"] for rank in ranks if rank["state"] == "ACTIVE"}) == 4
    login.assert_clean()


def test_overlapping_steps_share_the_daemons_of_mps_start(login):
    script = f"""MODE=auto; :>first
        gpuseat mps start --all-nodes; gpuseat mps start --all-nodes
        {overlapping_steps()}
        gpuseat mps status --all-nodes --json > during
        gpuseat mps stop --all-nodes; gpuseat mps stop --all-nodes
        gpuseat mps status --all-nodes --json > after"""
    ranks = reports(login.batch(f"{TWO_BY_TWO} --gpus-per-node=1", script))
    during, after = (
        [json.loads(line) for line in (login.box.path / name).open()] for name in ("during", "after")
    )
    servers = {node["host"]: node["daemons"][0]["servers"][0]["pid"] for node in during}
    assert [rank["server"] for rank in ranks] == [servers["n1"]] * 2 + [servers["n2"]] * 2
    assert [node["daemons"] for node in after] == [[], []]
    assert len(login.box.events("daemon")) == 2
    login.assert_clean()


@pytest.mark.parametrize("request_flags", ["--gpus-per-node=2", "--gpus-per-task=1"])
@pytest.mark.parametrize("launcher", ["srun", "mpirun.openmpi"])
def test_daemons_on_all_nodes_outlive_the_call_but_not_the_job(login, launcher, request_flags):
    script = f"gpuseat mps start --all-nodes\n{launcher} gpuseat run -- {PROGRAM}"
    ranks = reports(login.batch(f"{TWO_BY_TWO} {request_flags}", script))
    assert [rank["state"] for rank in ranks] == ["ACTIVE"] * 4
    assert len(login.box.events("daemon")) == 4
    login.assert_clean()


def test_a_batch_scripts_own_daemon_ends_with_the_job(login):
    ranks = reports(login.batch("--gpus-per-node=1", f"gpuseat mps start\nsrun gpuseat run -- {PROGRAM}"))
    assert ranks[0]["state"] == "ACTIVE"
    login.assert_clean()


@plain
def test_a_failure_on_the_nodes_is_shown(login):
    output = login.wait(
        login.submit(f"{TWO_BY_TWO} --gpus-per-node=1", "FAKE_MPS=dies gpuseat mps start --all-nodes")
    )
    assert "that the stand-in made up" in output and "finished" not in output
    login.assert_clean()


@plain
def test_a_jobs_name_stays_text(login):
    name = 'my "run" #1 $(x)\\'
    login.script("--output=job.out", "printenv", "SLURM_JOB_NAME", more=["--name", name])
    assert login.drain() == name + "\n"


@plain
def test_a_heterogeneous_job(login):
    script = f"gpuseat mps start --all-nodes\nsrun --het-group=0,1 gpuseat run -- {PROGRAM} until=go"
    job = login.submit(
        "--gres=gpu:1 --ntasks=2 --nodelist=n1 : --gres=gpu:2 --ntasks=2 --nodelist=n2", script
    )
    assert wait_until(lambda: len(reports(login.output(job))) == 4), login.output(job)
    ranks = reports(login.output(job))
    assert (gpus(ranks), {rank["state"] for rank in ranks}) == ("n1:0 n1:0 n2:0 n2:1", {"ACTIVE"})
    assert hosts_in_top(login, job) == ["n1", "n2", "n2"]
    assert hosts_in_top(login, f"{job}+1") == ["n2", "n2"]
    login.box.release()
    assert login.wait(job).endswith("finished\n")
    assert len(login.box.events("daemon")) == 3
    login.assert_clean()


@plain
def test_top_shows_the_last_job_of_an_array_by_either_number(login):
    job = login.submit("--array=1-2 --gres=gpu:3", f"{PROGRAM} until=go")
    assert wait_until(lambda: len(reports(login.read("job-*.out"))) == 2)
    (last,) = reports(login.output(job))
    assert hosts_in_top(login, job) == hosts_in_top(login, f"{job}_2") == [last["host"]] * 3


@pytest.mark.clusters("slurm-cgroups")
def test_srun_binds_as_emitted(login):
    options = ["--map-gpu", "3,1", "-n", 2]
    flags = login.box.succeed("plan", "--emit", "slurm", *options).split()
    look = "grep Cpus_allowed_list /proc/self/status | cut -f2 | tr '\\n' ' '; "
    look += "for n in 0 1 2 3; do [ ! -r /dev/nvidia$n ] || echo $n; done"
    whole_node = [
        "--nodes=1",
        "--exclusive",
        "--gres=gpu:4",
        f"--cpus-per-task={os.cpu_count() // 2}",
        "--label",
    ]
    lines = sorted(login.call("srun", *whole_node, *flags, "sh", "-c", look).stdout.splitlines())
    assert lines == [
        f"{seat['local_rank']}: {seat['cpus']} {seat['gpus'][0]['index']}"
        for seat in login.box.plan(*options)["seats"]
    ]


@plain
def test_two_nodes_split_a_batch_and_one_resumes_it(login):
    box = login.box
    write_tasks(box, [f"echo {id} >> ran; {meeting(8)}; test {id} != 5 -o -e mended" for id in range(24)])
    line = f"{GPUSEAT} batch --per-gpu 2 tasks"
    output = login.batch("--nodes=2 --gres=gpu:2", f"! srun --ntasks-per-node=1 {line}")
    assert output.count("23 done, 1 failed, of 24 tasks") == 1
    assert sorted(map(int, (box.path / "ran").read_text().split())) == list(range(24))
    places = {(task["host"], task["gpus"]) for task in results(box, "--status")["tasks"]}
    assert places == {(host, gpu) for host in ["n1", "n2"] for gpu in "01"}
    box.write("mended", "")
    login.batch("--nodes=1 --gres=gpu:1", f"{line} --retry-failed")
    assert (box.path / "ran").read_text().split()[24:] == ["5"]
    login.assert_clean()


@pytest.mark.parametrize("flags", ["--gpus-per-node=2", "--gpus-per-task=1"])
def test_top_shows_every_node_of_a_job_and_only_its_gpus(login, flags):
    login.box.set_load(*(f"gpm2={10 * gpu}" for gpu in range(4)))
    another_job_takes_gpus_0_and_1_of_n2(login)
    tasks = 1 if login.cgroups else 2
    job = login.submit(f"--nodes=2 --ntasks-per-node={tasks} {flags}", f"srun {PROGRAM} until=go")
    assert wait_until(lambda: len(reports(login.output(job))) == 2 * tasks)
    lines = login.call(GPUSEAT, "top", "--job", job, "--json", "--count=2", "--interval=0.2").stdout
    each = tasks if "task" in flags else 2
    for line in lines.splitlines():
        shown = [(gpu["host"], gpu["sm_percent"]) for gpu in json.loads(line)["gpus"]]
        assert shown == [("n1", 0), ("n1", 10)][:each] + [("n2", 20), ("n2", 30)][:each]
    assert wait_until(lambda: "gpuseat" not in login.box.processes().values())

    top = login.start(GPUSEAT, "top", "--job", job, "--csv", "--interval=0.2")
    assert top.stdout.readline().startswith("time,host")
    login.box.release()
    assert f"job {job} has ended" in top.communicate(timeout=60)[1]
    assert login.wait(job).endswith("finished\n")


@plain
def test_top_refuses_a_job_that_does_not_run(login):
    for job, words in [(login.submit("--hold", "true"), "is pending"), ("99999", "no single job")]:
        assert words in login.start(GPUSEAT, "top", "--job", job).communicate()[1]


@pytest.mark.parametrize("flags", ["--gpus-per-node=2", "--gpus-per-task=1"])
def test_a_report_merges_the_nodes_of_a_job(login, flags):
    login.box.set_load("gpm2=90", "gpm2=90")
    job = login.start(
        "srun", *TWO_BY_TWO.split(), flags, GPUSEAT, "run", "--report=rep", "--", *APP, "until=go"
    )
    assert all(json.loads(job.stdout.readline()) for _ in range(4))
    assert wait_until(lambda: all("\nsample" in path.read_text() for path in login.box.path.glob("rep/*")))
    login.box.release()
    assert job.wait() == 0
    found = json.loads(login.call(GPUSEAT, "report", "--json", "rep").stdout)
    assert (found["runs"], found["seats"]) == (1, 4)
    assert [(gpu["host"], gpu["index"], gpu["used"]) for gpu in found["gpus"]] == [
        (host, index, True) for host in ("n1", "n2") for index in (0, 1)
    ]
    login.assert_clean()


@pytest.mark.parametrize("flags", ["--gpus-per-node=2", "--gpus-per-task=1"])
def test_doctor_finds_ranks_that_are_fenced_apart(login, flags):
    text = login.call("srun", "-N1", "-n2", flags, GPUSEAT, "doctor").stdout
    assert ("warning: ipc-fenced" in text) == (login.cgroups and "task" in flags)


def test_an_interactive_shell_is_no_rank_and_an_srun_typed_there_has_ranks(login):
    typed = "[ $SLURM_LOCALID = 0 ] || exit 0; "
    typed += f"gpuseat run -- {PROGRAM} > shell; srun --overlap --ntasks=2 gpuseat run -- {PROGRAM} > step"
    shell = ["srun", "--nodes=1", "--ntasks=2", "--gres=gpu:2", "--pty", "bash", "-c", f"{typed}; true"]
    login.call("script", "--quiet", "--return", "--command", shlex.join(shell), "/dev/null")
    assert gpus(reports((login.box.path / "shell").read_text())) == "n1:0,1"
    assert gpus(reports((login.box.path / "step").read_text())) == "n1:0 n1:1"
