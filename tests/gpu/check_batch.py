#!/usr/bin/env python3
"""`gpuseat batch` on a real NVIDIA GPU with Open MPI: `python3 tests/gpu/check_batch.py`."""

import json
import os
import tempfile
import unittest
from pathlib import Path

from check import WHEREAMI, OnRealGpu, fields

os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def cpus_in(text):
    runs = [run.split("-") for run in text.split(",")]
    return {cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)}


class MpiTasks(OnRealGpu):
    def ranks_of_two_tasks(self, line):
        """Each rank's CPUs, of tasks that run at the same time."""
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "tasks").write_text(f"{line}\n" * 2)
            tasks = json.loads(self.gpuseat("batch", "--json", "--per-gpu=2", f"{directory}/tasks"))["tasks"]
            ranks = [fields(Path(task["log"]).read_text()) for task in tasks]
        for own in ranks:
            seen = [(rank["as_seated"], rank["mps"], rank["check"]) for rank in own]
            self.assertEqual(seen, [("yes", "yes", "ok")] * 2)
        one, other = ([cpus_in(rank["cpus"]) for rank in own] for own in ranks)
        self.assertFalse(set.union(*one) & set.union(*other))
        return one

    def test_ranks_divide_their_tasks_cores(self):
        first, second = self.ranks_of_two_tasks(f"{WHEREAMI} #gpuseat ranks=2")
        self.assertFalse(first & second)

    def test_a_lines_own_mpirun_stays_on_its_tasks_cores(self):
        first, second = self.ranks_of_two_tasks(f"mpirun -n 2 {WHEREAMI}")
        self.assertEqual(first, second)


if __name__ == "__main__":
    unittest.main()
