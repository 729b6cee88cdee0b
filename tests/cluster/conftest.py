import contextlib

import pytest
from sandbox import GPUSEAT, reports, wait_until
from slurm import Slurm, obstacle

KINDS = ["plain", "cgroups"]


@pytest.fixture(
    scope="module", params=[pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in KINDS]
)
def slurm(request):
    cgroups = request.param == "cgroups"
    if reason := obstacle(cgroups):
        pytest.skip(reason)
    with contextlib.closing(Slurm(cgroups)) as cluster:
        cluster.start()
        yield cluster


class Login:
    """A user's shell on the cluster's head node."""

    def __init__(self, slurm, box):
        self.slurm, self.box, self.cgroups = slurm, box, slurm.cgroups
        box.use_gpus(4)
        box.env["SLURM_CONF"] = slurm.env["SLURM_CONF"]

    def start(self, *command):
        return self.box.start([*self.slurm.inside(self.box.path), *command])

    def call(self, *command):
        result = self.box.call([*self.slurm.inside(self.box.path), *command])
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def run(self, srun_flags, *arguments):
        return reports(self.call("srun", *srun_flags.split(), GPUSEAT, "run", *arguments).stdout)

    def submit(self, flags, script):
        path = self.box.write("job.sh", f"#!/bin/bash\nset -e\n{script}\necho finished\n")
        return self.call("sbatch", "--parsable", "--output=job-%j.out", *flags.split(), path).stdout.strip()

    def output(self, job):
        path = self.box.path / f"job-{job}.out"
        return path.read_text() if path.exists() else ""

    def wait(self, job, seconds=60):
        assert wait_until(lambda: not self.slurm.ask("squeue", "--noheader", "--jobs", job), seconds), (
            self.output(job)
        )
        return self.output(job)

    def assert_clean(self):
        """Slurm may kill a keeper in a cgroup before it has removed its files. The next gpuseat does."""
        assert wait_until(lambda: not self.box.processes()), self.box.processes()
        swept = self.cgroups and bool(self.box.leftovers())
        if swept:
            self.call("srun", "--nodes=2", GPUSEAT, "mps", "stop")
        self.box.assert_clean()
        return swept

    def batch(self, flags, script):
        output = self.wait(self.submit(flags, script))
        assert output.endswith("finished\n"), output
        return output


@pytest.fixture
def login(slurm, box):
    yield Login(slurm, box)
    slurm.ask("scancel", "--user=root")
    assert slurm.wait_idle()
