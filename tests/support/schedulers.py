"""A real OpenPBS, Flux and Grid Engine."""

import os
import re

from cluster import USER_ID, Cluster
from sandbox import ROOT


class Pbs(Cluster):
    """With `cgroups` its hook runs. Without, it only counts GPUs, and a node claims eight cores."""

    name = "pbs"
    prefix = os.environ.get("GPUSEAT_TEST_PBS")
    launchers = ["mpirun", *Cluster.launchers, "pbsdsh"]
    index_variable = "PBS_ARRAY_INDEX"
    user = USER_ID  # it does not end root's processes with their job

    def __init__(self, cgroups=False):
        super().__init__(cgroups)
        self.names_gpus = cgroups

    def absence(self):
        return None if self.prefix else "needs GPUSEAT_TEST_PBS, the prefix of an OpenPBS"

    def is_idle(self):
        nodes = self.ask("pbsnodes", "-av")
        counts = re.findall(r"resources_available.ngpus = 4", nodes)
        return len(counts) == 2 and set(re.findall(r" state = (.*)", nodes)) == {"free"} and not self.jobs()

    def jobs(self):
        return self.ask("qselect").split()

    def cancel(self, *jobs):
        self.ask("qdel", *jobs)


class Flux(Cluster):
    name = "flux"
    prefix = os.environ.get("GPUSEAT_TEST_FLUX")
    launchers = ["flux"]
    shows_jobs = True

    def __init__(self, cgroups=False):
        super().__init__(cgroups)
        self.variables["FLUX_URI"] = f"local://{self.home}/n1/local-0"

    def absence(self):
        return None if self.prefix else "needs GPUSEAT_TEST_FLUX, the prefix of a Flux"

    def is_idle(self):
        return self.ask("flux", "resource", "list", "-s", "free", "-no", "{ncores} {ngpus}") == "4 8\n"

    def jobs(self):
        return self.ask("flux", "jobs", "-no", "{id.f58}").split()

    def cancel(self, *jobs):
        self.ask("flux", "cancel", *jobs)


class GridEngine(Cluster):
    """It counts GPUs as a consumable of each slot, and a node claims eight slots."""

    name = "sge"
    prefix = ROOT / "build-gridengine"
    programs = "usr/lib/gridengine"
    names_gpus = False
    launchers = ["mpirun", *Cluster.launchers]
    index_variable = "SGE_TASK_ID"
    user = USER_ID  # as under PBS

    def __init__(self, cgroups=False):
        super().__init__(cgroups)
        self.variables |= {"SGE_ROOT": str(self.home / "root"), "SGE_CELL": "default"}
        self.variables |= {"SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}

    def absence(self):
        return None if self.prefix.exists() else "Grid Engine is not unpacked, which scripts/test.sh does"

    def is_idle(self):
        """A queue's line ends in its state unless all is well."""
        return (
            len(re.findall(r" 0/0/8 +[\d.]+ +\S+ *$", self.ask("qstat", "-f", "-u", "*"), re.MULTILINE)) == 2
        )

    def jobs(self):
        return re.findall(r"^ *(\d+) ", self.ask("qstat", "-u", "*"), re.MULTILINE)

    def cancel(self, *jobs):
        self.ask("qdel", *jobs)
