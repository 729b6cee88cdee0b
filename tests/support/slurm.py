"""A real Slurm. Without cgroups, a node claims eight cores."""

import os
import shutil

from cluster import PATH, Cluster


class Slurm(Cluster):
    name = "slurm"
    launchers = ["srun", *Cluster.launchers]
    index_variable = "SLURM_ARRAY_TASK_ID"
    shows_jobs = True

    def __init__(self, cgroups=False, **settings):
        super().__init__(cgroups)
        self.settings = settings
        self.variables["SLURM_CONF"] = str(self.home / "slurm.conf")

    def absence(self):
        return None if shutil.which("slurmctld", path=PATH) else "Slurm is not installed"

    def start(self):
        home = self.home
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": "head",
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
            # Only the backfill scheduler starts heterogeneous jobs.
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,bf_interval=1",
            "KillWait": 5,
            "ReturnToService": 2,
            "GresTypes": "gpu",
            **self.settings,
        }
        cores = os.cpu_count() if self.cgroups else 8
        lines = [f"{name}={value}" for name, value in settings.items()]
        lines += [
            f"NodeName=n[1-2] Sockets=1 CoresPerSocket={cores} ThreadsPerCore=1 RealMemory=4096 Gres=gpu:4"
        ]
        lines += ["PartitionName=gpu Nodes=n1,n2 Default=YES State=UP", ""]
        (home / "slurm.conf").write_text("\n".join(lines))
        (home / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]\n")
        confinement = "ConstrainDevices=yes\nConstrainCores=yes\n"
        (home / "cgroup.conf").write_text(
            f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={home}/cgroup\n{confinement}"
        )
        super().start()

    def is_idle(self):
        return self.ask("sinfo", "--noheader", "--format=%D %t") == "2 idle\n"

    def jobs(self):
        return self.ask("squeue", "--noheader", "--format=%F").split()

    def cancel(self, *jobs):
        self.ask("scancel", *jobs)
