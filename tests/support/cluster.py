"""A real scheduler with two nodes, n1 and n2, of four GPUs each, in namespaces that no network reaches."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from sandbox import wait_until

CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = ["freezer", "devices", "cpuset"]
UNSHARE = ["unshare", "--net", "--mount", "--uts", "--cgroup", "--pid", "--mount-proc", "--kill-child"]
USER_ID = 60001
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
SCRIPTS = Path(__file__).with_name("clusters")


class Cluster:
    """With `cgroups`, a node has this machine's cores and confines its jobs."""

    name = ""  # for --scheduler, and of the script that starts it
    prefix = None  # where it is installed, if not in the system's places
    programs = "bin"
    names_gpus = True  # or it only counts them
    launchers = ["openmpi", "mpirun.mpich -n {ranks} -ppn {ranks-per-node}"]
    index_variable = None  # in the jobs of an array
    user = 0  # who submits
    shows_jobs = False  # to `top --job`

    def __init__(self, cgroups=False):
        self.home = Path(tempfile.mkdtemp(prefix=f"gpuseat-{self.name}", dir="/tmp"))
        self.home.chmod(0o755)
        self.cgroups = cgroups
        self.groups = [CGROUPS / name / self.home.name for name in CONTROLLERS] if cgroups else []
        # What a user's login shell has.
        self.variables = {}
        self.path = [f"{self.prefix}/{self.programs}"] if self.prefix else []
        self.process = None

    @property
    def env(self):
        return self.variables | {"PATH": ":".join([*self.path, PATH])}

    def absence(self):
        """Why this scheduler is not here, if so."""
        raise NotImplementedError

    def is_idle(self):
        raise NotImplementedError

    def jobs(self):
        """Those that wait or run."""
        raise NotImplementedError

    def cancel(self, *jobs):
        raise NotImplementedError

    def obstacle(self):
        if reason := self.absence():
            return reason
        if (
            os.geteuid() != 0
            or subprocess.run([*UNSHARE, "ip", "link", "add", "inside", "type", "veth"]).returncode
        ):
            return "a test cluster needs root and private namespaces"
        if self.cgroups and not all(os.access(CGROUPS / name / "tasks", os.W_OK) for name in CONTROLLERS):
            return "schedulers' cgroups are tested on cgroup v1 only"
        return None

    def join_groups(self):
        for group in self.groups:
            (group / "cgroup.procs").write_text("0")

    def start(self):
        for group in self.groups:
            group.mkdir()
            for name in ["cpuset.cpus", "cpuset.mems"] if group.parent.name == "cpuset" else []:
                (group / name).write_text((group.parent / name).read_text())
        settings = {"PREFIX": str(self.prefix), "CONTROLLERS": " ".join(g.parent.name for g in self.groups)}
        settings["USER_ID"] = str(USER_ID)
        with open(self.home / "log", "w") as log:
            self.process = subprocess.Popen(
                [*UNSHARE, "bash", SCRIPTS / "init.sh", self.home, SCRIPTS / f"{self.name}.sh"],
                env=self.env | settings,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=self.join_groups,
            )
        ready = (self.home / "ready").exists
        assert wait_until(lambda: ready() or self.process.poll() is not None, 600) and ready(), self.log()
        self.init = int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())
        assert self.wait_idle(), self.log()

    def log(self):
        return (self.home / "log").read_text(errors="replace")[-5000:]

    def inside(self, directory):
        return [
            "nsenter",
            f"--target={self.init}",
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "env",
            "-C",
            directory,
        ]

    def ask(self, *command):
        words = [*self.inside("/"), *command]
        return subprocess.run(words, env=self.env, capture_output=True, text=True).stdout

    def wait_idle(self):
        return wait_until(self.is_idle, 180, pause=0.1)

    def close(self):
        if self.process:
            for state in [path for group in self.groups for path in group.rglob("freezer.state")]:
                state.write_text("THAWED")
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()
        for group in filter(Path.exists, self.groups):
            remove = ["find", group, "-depth", "-type", "d", "-delete"]
            assert wait_until(
                lambda remove=remove: not subprocess.run(remove, capture_output=True).returncode
            )
        shutil.rmtree(self.home, ignore_errors=True)
