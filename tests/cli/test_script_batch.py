"""`gpuseat script` for a batch: one copy on each node, arrays, and jobs that continue themselves."""

import pytest
from sandbox import GPUSEAT, assert_refused
from tasks import write_tasks


def job(box, flags, batch="tasks"):
    return box.succeed("script", *flags.split(), "--", "gpuseat", "batch", *batch.split())


@pytest.mark.parametrize(
    ("scheduler", "directives", "line"),
    [
        (
            "slurm",
            "--ntasks-per-node=1|--cpus-per-task=6|--array=1-5|--signal=URG@180",
            "srun --cpus-per-task=6 --cpu-bind=none {} batch --report r --join",
        ),
        (
            "pbs",
            "-l select=2:ncpus=6:mpiprocs=1:ngpus=2|-J 1-5",
            "{0} via-pbs mpirun -n 2 --bind-to none {0} batch --report r --join --time-limit 3420s",
        ),
        (
            "lsf",
            '-J "batch[1-5]"|-n 2|-R "span[ptile=1] affinity[core(6)]"|-wa URG|-wt 3',
            "mpirun -n 2 --bind-to none {} batch --report r --join",
        ),
    ],
)
def test_one_copy_on_each_node(box, scheduler, directives, line):
    del box.env["GPUSEAT_TOPOLOGY"], box.env["GPUSEAT_RUNTIME_DIR"]
    flags = f"--scheduler {scheduler} --nodes 2 --gpus-per-node 2 --array 5 --report r"
    lines = job(box, flags, "--per-gpu 3 tasks").splitlines()
    assert set(directives.split("|")) <= {text.split(" ", 1)[1] for text in lines[1:] if text.startswith("#")}
    assert lines[-1] == line.format(GPUSEAT) + " --per-gpu 3 tasks"


@pytest.mark.parametrize(("scheduler", "again"), [("pbs", "qsub"), ("flux", "flux"), ("lsf", None)])
def test_a_job_continues_itself_only_while_it_gets_work_done(box, scheduler, again):
    """Each run has time for one task, and the last task never fits."""
    write_tasks(box, ["true #gpuseat time=2h"] * 2 + ["true #gpuseat gpus=9"])
    script = job(box, f"--scheduler {scheduler} --requeue", "--slots 1 --time-limit 1h tasks")
    assert box.call(["shellcheck", box.write("job.sh", script)]).returncode == 0
    box.write(f"bin/{again}", "#!/bin/sh\necho submitted\n")
    (box.path / f"bin/{again}").chmod(0o755)
    env = {"PATH": f"{box.path}/bin:{box.env['PATH']}", "PBS_O_WORKDIR": str(box.path)}
    runs = [box.call(["bash", "job.sh"], env) for _ in range(3)]
    continued = (1, "submitted\n") if again else (199, "")
    assert [(run.returncode, run.stdout) for run in runs] == [continued, continued, (1, "")]


@pytest.mark.parametrize(("flags", "requeued"), [("--array=3", "70_3"), ("", "71")])
def test_a_slurm_job_requeues_only_itself(box, flags, requeued):
    """A job that an array's job has submitted inherits the array's variables."""
    line = next(
        line for line in job(box, f"--scheduler=slurm --requeue {flags}").splitlines() if "scontrol" in line
    )
    env = {"SLURM_JOB_ID": "70" if flags else "71", "SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "3"}
    assert box.call(["bash", "-c", f"echo {line}"], env).stdout == f"scontrol requeue {requeued}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--requeue -- ./app", ["--requeue needs a batch"]),
        ("--requeue -- gpuseat batch --fresh tasks", ["--fresh", "--requeue"]),
        ("--array 2 -- gpuseat batch --retry-failed tasks", ["--retry-failed", "--array"]),
        ("-- gpuseat batch -", ["standard input"]),
        ("-- gpuseat batch --slot 2 tasks", ["--slot"]),
        ("-- gpuseat batch", ["names no tasks"]),
        ("--scheduler flux --array 2 -- ./app", ["no arrays"]),
    ],
)
def test_what_would_fail_in_the_queue_is_refused_now(box, arguments, words):
    assert_refused(box.gpuseat("script", "--scheduler=slurm", *arguments.split()), *words)
