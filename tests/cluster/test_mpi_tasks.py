"""A task that calls MPI_Init is an MPI job of its own, whichever launcher started the batch."""

import re
import shutil
import subprocess

import pytest
from sandbox import GPUSEAT, ROOT
from science import LAMMPS, MELT
from tasks import logs, meeting, results, write_tasks

pytestmark = pytest.mark.clusters("slurm")


def assert_apart(login, launcher, program):
    """A task on each node at once, with the values 1 and 2."""
    box = login.box
    write_tasks(box, [f"{meeting(2)}; {program} {value}" for value in (1, 2)])
    line = f"{launcher} {GPUSEAT} batch --slots=1 --mps=off --timeout=40s tasks"
    output = login.wait(login.submit("--nodes=2 --ntasks-per-node=1 --gpus-per-node=1", line))
    batch = results(box, "--status")
    assert batch["done"] == 2, output
    assert {task["host"] for task in batch["tasks"]} == {"n1", "n2"}
    found = [re.findall(r"^result .*", log, re.MULTILINE) for log in logs(box, batch)]
    assert found == [["result 1 on 1"], ["result 2 on 1"]]


@pytest.mark.parametrize(
    ("mpi", "launcher"),
    [
        ("openmpi", "srun --mpi=pmix"),
        ("openmpi", "srun --mpi=pmi2"),
        ("openmpi", "mpirun.openmpi --bind-to none"),
        ("mpich", "srun --mpi=pmi2"),
        ("mpich", "mpirun.mpich"),
    ],
)
def test_tasks_do_not_join_one_mpi_job(login, mpi, launcher):
    if not shutil.which(f"mpicc.{mpi}"):
        pytest.skip(f"needs mpicc.{mpi}")
    subprocess.run([f"mpicc.{mpi}", ROOT / "tests/fakes/mean.c", "-o", login.box.path / "mean"], check=True)
    assert_apart(login, launcher, "./mean")


@pytest.mark.skipif(not LAMMPS, reason="needs GPUSEAT_TEST_LAMMPS")
@pytest.mark.parametrize("prefix", LAMMPS or [None], ids=str)
@pytest.mark.parametrize(
    "launcher", ["srun --mpi=pmix", "srun --mpi=pmi2", "{}/bin/mpirun -n 2 --bind-to none"]
)
def test_runs_of_lammps_keep_their_own_temperatures(login, prefix, launcher):
    login.box.write("in.melt", MELT)
    assert_apart(
        login, launcher.format(prefix), f"{prefix}/bin/lmp -log none -in in.melt -var steps 0 -var T"
    )
