import contextlib
import os
import shlex
import signal

import pytest
from sandbox import GPUSEAT, reports, wait_until
from schedulers import Flux, GridEngine, Pbs
from slurm import Slurm

KINDS = {
    "slurm": Slurm,
    "slurm-cgroups": lambda: Slurm(cgroups=True),
    "sge": GridEngine,
    "pbs": Pbs,
    "pbs-hook": lambda: Pbs(cgroups=True),
    "flux": Flux,
}


def pytest_generate_tests(metafunc):
    """A test runs on every kind of cluster, or on those of its mark `clusters`. One worker has each kind."""
    if "kind" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("clusters")
        kinds = [
            pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in (mark.args if mark else KINDS)
        ]
        metafunc.parametrize("kind", kinds)


@pytest.fixture(scope="session")
def started():
    """Starts a cluster when it is first needed, and keeps it for the later tests."""
    running = {}
    with contextlib.ExitStack() as stack:

        def start(kind):
            if kind not in running:
                cluster = stack.enter_context(contextlib.closing(KINDS[kind]()))
                if reason := cluster.obstacle():
                    pytest.skip(reason)
                cluster.start()
                running[kind] = cluster
            return running[kind]

        yield start


@pytest.fixture
def cluster(started, kind):
    return started(kind)


class Login:
    """A user's shell on the cluster's head node."""

    def __init__(self, cluster, box):
        self.cluster, self.box, self.cgroups = cluster, box, cluster.cgroups
        box.use_driver(4)
        os.chown(box.path, cluster.user, cluster.user)
        box.runtime = box.path / f"gpuseat-{cluster.user}"
        self.as_user = ["setpriv", f"--reuid={cluster.user}", f"--regid={cluster.user}", "--clear-groups"]
        box.env |= cluster.variables | {"PATH": ":".join([*cluster.path, box.env["PATH"]])}

    def start(self, *command):
        return self.box.start([*self.cluster.inside(self.box.path), *command])

    def attempt(self, *command):
        return self.box.call([*self.cluster.inside(self.box.path), *command])

    def call(self, *command):
        result = self.attempt(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def script(self, flags, *command, setup=(), more=()):
        """Submits through `gpuseat script`. Few schedulers pass variables on, so a site's line sets them."""
        own = {name: value for name, value in self.box.env.items() if name not in self.cluster.variables}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in own.items())
        lines = [f". {self.box.write('variables', exports)}", *setup]
        site = self.box.write(
            "site.toml", f"[script]\nscheduler = {self.cluster.name!r}\nsetup = {lines!r}\n"
        )
        words = ["--submit", "--site", site, *flags.split(), *more, "--", *command]
        return self.call(*self.as_user, GPUSEAT, "script", *words).stdout.strip()

    def read(self, pattern):
        """What the files of this pattern hold so far."""
        return "".join(path.read_text() for path in sorted(self.box.path.glob(pattern)))

    def forget(self, *names):
        for name in names:
            (self.box.path / name).unlink(missing_ok=True)

    def drain(self):
        """Waits for all jobs, and returns their output."""
        assert wait_until(lambda: not self.cluster.jobs(), 300, pause=0.1), self.read("*.out*")
        return self.read("*.out*").replace("srun: cluster configuration lacks support for cpu binding\n", "")

    def assert_clean(self):
        """A scheduler may kill a keeper before it has removed its files. The next gpuseat does."""
        # OpenPBS's qsub stays for a minute, to serve the next.
        for pid in [pid for pid, name in self.box.processes().items() if name == "qsub"]:
            os.kill(pid, signal.SIGKILL)
        assert wait_until(lambda: not self.box.processes()), self.box.processes()
        swept = (self.cgroups or self.cluster.name != "slurm") and bool(self.box.leftovers())
        for host in ("n1", "n2") if swept else ():
            self.call(
                "nsenter", f"--uts={self.cluster.home}/{host}.uts", *self.as_user, GPUSEAT, "mps", "stop"
            )
        self.box.assert_clean()
        return swept

    # With Slurm's own commands.
    def run(self, srun_flags, *arguments):
        return reports(self.call("srun", *srun_flags.split(), GPUSEAT, "run", *arguments).stdout)

    def submit(self, flags, script):
        path = self.box.write("job.sh", f"#!/bin/bash\nset -e\n{script}\necho finished\n")
        return self.call("sbatch", "--parsable", "--output=job-%j.out", *flags.split(), path).stdout.strip()

    def output(self, job):
        return self.read(f"job-{job}.out")

    def wait(self, job, seconds=60):
        assert wait_until(
            lambda: not self.cluster.ask("squeue", "--noheader", "--jobs", job), seconds, 0.05
        ), self.output(job)
        return self.output(job)

    def batch(self, flags, script):
        output = self.wait(self.submit(flags, script))
        assert output.endswith("finished\n"), output
        return output


@pytest.fixture
def login(cluster, box):
    yield Login(cluster, box)
    if jobs := cluster.jobs():
        cluster.cancel(*jobs)
    assert cluster.wait_idle()
