"""Real LAMMPS and DOLFINx, on CPUs, under `run`, `batch` and `tune`."""

import json
import re
import shlex

import pytest
from sandbox import GPUSEAT
from science import DOLFINX, LAMMPS, MELT, PROJECTION
from tasks import logs, results, write_tasks

COMMANDS = {
    "lammps": "lmp -log none -in in.melt -var steps 200 -var T",
    "dolfinx": "python projection.py",
}


def installations(name, found):
    skip = pytest.mark.skip(reason=f"needs GPUSEAT_TEST_{name.upper()}")
    return [(name, prefix) for prefix in found] or [pytest.param((name, None), marks=skip)]


@pytest.fixture(
    params=installations("lammps", LAMMPS) + installations("dolfinx", DOLFINX), ids=lambda one: one[0]
)
def program(request, box):
    """The words of a command that takes one more, a number, and prints it as its result."""
    name, prefix = request.param
    box.env["PATH"] = f"{prefix}/bin:{box.env['PATH']}"
    box.write("in.melt", MELT)
    box.write("projection.py", PROJECTION)
    return COMMANDS[name].split()


def printed(text):
    return re.findall(r"^result .*", text, re.MULTILINE)


def test_two_ranks_share_a_gpu(box, program):
    result = box.call(["mpirun", "-n", 2, "--bind-to", "none", GPUSEAT, "run", "--", *program, 3])
    assert printed(result.stdout) == ["result 3 on 2"], result.stderr
    assert "gpuseat" not in result.stderr
    assert len(box.events("daemon")) == 1
    box.assert_clean()


def test_a_batch_keeps_serial_and_mpi_runs_apart(box, program):
    line = shlex.join(program)
    write_tasks(box, [f"{line} 1", f"{line} 2 #gpuseat ranks=2", f"mpirun -n 2 {line} 3"])
    found = [printed(log) for log in logs(box, results(box))]
    assert found == [["result 1 on 1"], ["result 2 on 2"], ["result 3 on 2"]]


def test_tune_reads_the_programs_own_speed(box, program):
    """The program keeps each speed that it printed."""
    is_lammps = program[0] == "lmp"
    pattern = r"([\d.]+) timesteps/s" if is_lammps else r"solves a second: ([\d.]+)"
    box.call([*program, 3])  # DOLFINx compiles its forms once
    keeping = ["sh", "-c", f'"$@" | tee -a {box.path}/printed', "sh", *program, 3]
    flags = ["--metric", "lammps" if is_lammps else pattern, "--trials=2", f"--writable={box.path}"]
    found = json.loads(box.succeed("tune", "--json", *flags, "--", *keeping))
    speeds = [float(speed) for speed in re.findall(pattern, (box.path / "printed").read_text())]
    alone = next(entry for entry in found["settings"] if entry["per_gpu"] == 1)
    assert min(speeds) <= alone["value"] <= max(speeds)
