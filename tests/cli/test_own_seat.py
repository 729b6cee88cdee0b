"""A program stays in its seat, finds it in a container, and is no rank of the launcher of its batch."""

import re
import socket

import pytest
from sandbox import GPUSEAT, MPICH, OPEN_MPI, as_rank, assert_refused
from tasks import logs, results, write_tasks

OF_A_RANK = re.compile(
    r"PMIX?_|OMPI_COMM|MPI_LOCAL|HYDI_|PALS_|FLUX_TASK|JSM_|SLURM_(PROCID|LOCALID|NTASKS|STEP)"
    r"|LOCAL_|RANK|WORLD|MASTER"
)
SHOW = "env; ls -l /proc/self/fd/"


def program(box, name, text):
    box.write(f"bin/{name}", text)
    (box.path / "bin" / name).chmod(0o755)
    box.env["PATH"] = f"{box.path}/bin:{box.env['PATH']}"


def traces_of_a_rank(output):
    assert "GPUSEAT_SEAT_INDEX=" in output
    return [line for line in output.splitlines() if OF_A_RANK.match(line) or "socket:" in line]


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
@pytest.mark.parametrize("command", ["batch", "run", "tune"])
def test_no_variable_or_socket_of_a_real_launcher_reaches_a_task(box, launcher, command):
    show = f"({SHOW}) >> {box.write('seen', '')}"
    write_tasks(box, ["sh show.sh"])
    box.write("show.sh", show)
    arguments = {
        "batch": ["tasks"],
        "run": ["-n2", "--", "sh", "show.sh"],
        "tune": ["--writable=seen", "--trials=2", "--metric=(1)", "--", "sh", "-c", f"{show}; echo 1"],
    }
    result = box.call([*launcher, "-n", 1, GPUSEAT, command, *arguments[command]])
    assert result.returncode == 0, result.stderr
    assert traces_of_a_rank((box.path / "seen").read_text()) == []


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_STEP_TASKS_PER_NODE=1",
        "SLURM_JOB_ID=7 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_NTASKS=2",
        "PALS_LOCAL_RANKID=0 PALS_LOCAL_SIZE=1 PALS_RANKID=0 PMI_CONTROL_PORT=1 PMI_SHARED_SECRET=2",
        "JSM_NAMESPACE_LOCAL_RANK=0 JSM_NAMESPACE_LOCAL_SIZE=1 PMIX_RANK=1 PMIX_SERVER_URI2=a",
        "FLUX_JOB_ID=f FLUX_TASK_LOCAL_ID=0 FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 FLUX_JOB_NNODES=1 PMI_RANK=0",
        "LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 RANK=0 WORLD_SIZE=1 MASTER_ADDR=n1 MASTER_PORT=29500",
    ],
)
def test_nor_do_those_of_other_launchers(box, variables):
    write_tasks(box, ["env"])
    env = dict(word.split("=") for word in variables.split())
    assert traces_of_a_rank(logs(box, results(box, env=env))[0]) == []


def test_a_rank_and_a_single_copy_stay_ranks_and_a_task_keeps_the_users_settings(box):
    env = as_rank(0, 1) | {"PMIX_RANK": "1", "PMIX_MCA_gds": "hash", "RANK": "8"}
    for flags in ([], ["-n1"]):
        assert box.succeed("run", *flags, "--", "printenv", "PMIX_RANK", env=env) == "1\n"
    write_tasks(box, ["printenv PMIX_MCA_gds RANK"])
    assert logs(box, results(box, env=env))[0].endswith("hash\n8\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.sh", "module load x\nexport CUDA_VISIBLE_DEVICES=0\n./app\n"),
        ("job.sh", "for rate in 1 2; do\n  deepspeed \\\n  --num_gpus=1 train.py\ndone\n"),
        ("job.py", 'import os\nos.environ["CUDA_VISIBLE_DEVICES"] = "0"\n'),
    ],
)
def test_a_script_that_would_leave_its_seat_is_refused(box, name, text):
    box.use_gpus(2)
    box.write(f"sub/{name}", text)
    command = ["--dry-run", "--", "sh", "-c", f"cd sub && {'bash' if name == 'job.sh' else 'python3'} {name}"]
    assert_refused(box.gpuseat("run", "--gpus=1", *command), name, "leave its seat on GPU 1")
    box.succeed("run", "--gpus=0", *command)
    box.succeed("run", "--gpus=1", "--program=other", *command)


def test_one_that_only_may_is_warned_of_and_a_comment_is_nothing(box):
    box.use_gpus(2)
    box.write("may.sh", 'if [ -z "$CUDA_VISIBLE_DEVICES" ]; then\n  export CUDA_VISIBLE_DEVICES=0\nfi\n')
    box.write("not.sh", "# export CUDA_VISIBLE_DEVICES=0\necho 'a; CUDA_VISIBLE_DEVICES=0 b'\n")
    box.write("own.sh", "export CUDA_VISIBLE_DEVICES=$(echo $CUDA_VISIBLE_DEVICES | cut -d, -f1)\n")
    box.succeed("run", "--gpus=1", "--", "sh", "own.sh")
    may, never = (box.gpuseat("run", "--gpus=1", "--", "sh", name) for name in ("may.sh", "not.sh"))
    assert (may.returncode, never.returncode, never.stderr) == (0, 0, "")
    assert "may leave its seat" in may.stderr


def test_a_reservation_and_a_search_are_refused_before_they_begin(box):
    box.use_driver(2)
    command = ["--", "env", "CUDA_VISIBLE_DEVICES=0", "touch", box.path / "ran"]
    for start in (["run", "--reserve=1"], ["tune"]):
        assert_refused(box.gpuseat(*start, *command), "CUDA_VISIBLE_DEVICES")
    assert not (box.path / "ran").exists()


def test_a_launcher_behind_gpuseat_is_told_of_the_order(box):
    program(box, "srun", "#!/bin/sh\n")
    said = lambda line: box.gpuseat("run", "--", *line.split()).stderr  # noqa: E731
    assert "between srun and the program" in said("timeout 9 srun -n 2 ./app")
    assert said("srun -n 2 gpuseat run -- ./app") == said("echo srun") == ""


def torchrun_finds(box, flags, env=None):
    program(box, "torchrun", '#!/bin/sh\necho "$PET_MASTER_PORT $PET_RDZV_ENDPOINT"\n')
    return box.succeed("run", "-n3", "--", "sh", "-c", f"torchrun {flags}", env=env).split()


def test_each_torchrun_gets_a_port_that_it_can_listen_on(box):
    ports = torchrun_finds(box, "--nnodes=1 --nproc-per-node 2 fit.py --nn 3")
    assert len(set(ports)) == 3
    for port in ports:
        socket.create_server(("127.0.0.1", int(port))).close()
    port, endpoint = torchrun_finds(box, "--rdzv-backend c10d fit.py")[:2]
    assert endpoint == f"localhost:{port}"


def test_the_users_port_stands_and_nodes_keep_the_one_that_they_meet_on(box):
    assert torchrun_finds(box, "fit.py", {"PET_MASTER_PORT": "1234"}) == ["1234"] * 3
    assert (
        torchrun_finds(box, "--nnodes 2 fit.py") == torchrun_finds(box, "fit.py", {"PET_NNODES": "2"}) == []
    )
    assert box.succeed("run", "--", "sh", "-c", "torchrun $FLAGS fit.py").split() == []


# It reads its variables as Apptainer does under --cleanenv.
APPTAINER = """#!/bin/sh
echo "$APPTAINERENV_CUDA_VISIBLE_DEVICES $APPTAINERENV_CUDA_MPS_PIPE_DIRECTORY"
echo "${APPTAINER_BIND-$SINGULARITY_BIND},${APPTAINER_BINDPATH-$SINGULARITY_BINDPATH}"
"""


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ("timeout 9 singularity exec -e image ./app", {"APPTAINER_BIND": "/data"}),
        ("cd . && apptainer exec -e image ./app", {"SINGULARITY_BIND": "/data"}),
        ("fold input", {"SINGULARITY_BINDPATH": "/data"}),
        ("export SINGULARITY_BIND=/data; apptainer exec -e image ./app", {}),
        ("APPTAINER_BIND=/data apptainer exec -e image ./app", {}),
    ],
)
def test_a_container_gets_its_seat_and_keeps_its_binds_however_it_is_started(box, line, env):
    box.use_driver(1)
    program(box, "apptainer", APPTAINER)
    program(box, "singularity", APPTAINER)
    program(box, "fold", '#!/bin/bash\nexec singularity exec -e "$IMAGE" fold "$@"\n')
    mask, pipes, binds = box.succeed("run", "--mps=on", "--", "bash", "-c", line, env=env).split()
    assert mask == "0"
    assert {"/data", pipes} <= set(binds.split(","))


def test_a_mask_that_gpuseat_leaves_as_it_is_reaches_a_container_too(box):
    box.use_gpus(4)
    program(box, "apptainer", APPTAINER)
    seen = box.succeed("run", "--visible=keep", "--", "apptainer", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert seen.split()[0] == "2,3"
