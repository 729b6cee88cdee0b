"""A real Slurm of two nodes, n1 and n2, with four GPUs each, in namespaces that no network reaches."""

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
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def obstacle(cgroups):
    if not shutil.which("slurmctld", path=PATH):
        return "Slurm is not installed"
    if (
        os.geteuid() != 0
        or subprocess.run([*UNSHARE, "ip", "link", "add", "inside", "type", "bridge"]).returncode
    ):
        return "Slurm needs root and private namespaces"
    if cgroups and not all(os.access(CGROUPS / name / "tasks", os.W_OK) for name in CONTROLLERS):
        return "Slurm's cgroup tracking is tested on cgroup v1 only"
    return None


class Slurm:
    """With `cgroups`, a node has this machine's cores and confines its jobs. Without, it claims eight."""

    def __init__(self, cgroups, **settings):
        self.settings = settings
        self.home = Path(tempfile.mkdtemp(prefix="gpuseat-slurm"))
        self.cgroups = cgroups
        self.groups = [CGROUPS / name / self.home.name for name in CONTROLLERS] if cgroups else []
        self.env = {"PATH": PATH, "SLURM_CONF": str(self.home / "slurm.conf")}
        self.process = None

    def configure(self):
        home = self.home
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": "head(127.0.0.2)",
            "SlurmUser": "root",
            "AuthType": "auth/none",
            "CredType": "cred/none",
            "AuthInfo": "cred_expire=5",  # a requeued job waits for this long
            "StateSaveLocation": home,
            "SlurmdSpoolDir": home / "%n",
            "TmpFS": home / "%n",  # PMIx makes a directory of the same name on each node
            "SlurmctldPidFile": home / "head.pid",
            "SlurmdPidFile": home / "%n.pid",
            "MailProg": "/bin/true",
            "ProctrackType": "proctrack/cgroup" if self.cgroups else "proctrack/linuxproc",
            "TaskPlugin": "task/affinity,task/cgroup" if self.cgroups else "task/none",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_Core",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
            "KillWait": 5,
            "ReturnToService": 2,
            "GresTypes": "gpu",
            **self.settings,
        }
        shape = (
            f"Sockets=1 CoresPerSocket={os.cpu_count() if self.cgroups else 8} ThreadsPerCore=1 Gres=gpu:4"
        )
        lines = [f"{name}={value}" for name, value in settings.items()]
        lines += [f"NodeName=n{n} NodeAddr=127.0.0.1{n} Port=1700{n} {shape}" for n in (1, 2)]
        lines += ["PartitionName=gpu Nodes=n1,n2 Default=YES State=UP", ""]
        (home / "slurm.conf").write_text("\n".join(lines))
        (home / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]\n")
        (home / "hosts").write_text("127.0.0.1 localhost\n127.0.0.2 head\n127.0.0.11 n1\n127.0.0.12 n2\n")
        confinement = "ConstrainDevices=yes\nConstrainCores=yes\n"
        (home / "cgroup.conf").write_text(
            f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={home}/cgroup\n{confinement}"
        )

    def join_groups(self):
        for group in self.groups:
            (group / "cgroup.procs").write_text("0")

    def start(self):
        self.configure()
        for group in self.groups:
            group.mkdir()
            for name in ["cpuset.cpus", "cpuset.mems"] if group.parent.name == "cpuset" else []:
                (group / name).write_text((group.parent / name).read_text())
        init = [
            "bash",
            Path(__file__).with_name("slurm_init.sh"),
            self.home,
            *(g.parent.name for g in self.groups),
        ]
        with open(self.home / "log", "w") as log:
            self.process = subprocess.Popen(
                [*UNSHARE, *init],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=self.join_groups,
            )
        assert wait_until((self.home / "ready").exists), (self.home / "log").read_text()
        self.init = int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())
        assert self.wait_idle(), (self.home / "log").read_text()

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
        return subprocess.run(
            [*self.inside("/"), *command], env=self.env, capture_output=True, text=True
        ).stdout

    def wait_idle(self):
        return wait_until(lambda: self.ask("sinfo", "--noheader", "--format=%D %t") == "2 idle\n", 60)

    def close(self):
        if self.process:
            for state in [path for group in self.groups for path in group.rglob("freezer.state")]:
                state.write_text("THAWED")
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()
        for group in self.groups:
            assert wait_until(
                lambda group=group: (
                    subprocess.run(
                        ["find", group, "-depth", "-type", "d", "-delete"], capture_output=True
                    ).returncode
                    == 0
                )
            )
        shutil.rmtree(self.home, ignore_errors=True)
