#!/usr/bin/env python3
"""The autopilot on a real Hopper GPU: `python3 tests/gpu/check_autopilot.py`."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from check import GPUSEAT, OnRealGpu, fields, wait_until
from common import LOADS

THREE_CONTEXTS = """
import ctypes, sys, time
cuda, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_char_p()
for _ in range(3):
    if error := cuda.cuInit(0) or cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0):
        cuda.cuGetErrorName(error, ctypes.byref(name))
        sys.exit(name.value.decode())
time.sleep(2)
"""


class Autopilot(OnRealGpu):
    def setUp(self):
        super().setUp()
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.tasks = Path(directory.name, "tasks")

    def test_half_precision_products_stay_right_while_tasks_take_turns_and_yield(self):
        self.tasks.write_text(f"{LOADS} --kind fp16 --seconds 6\n" * 8)
        for flags in [[], ["--share=50"], ["--share=auto"], ["--share=13"]]:
            batch = json.loads(self.gpuseat("batch", "--json", "--fresh", "--sync=yield", *flags, self.tasks))
            found = [fields(Path(task["log"]).read_text())[0] for task in batch["tasks"]]
            self.assertEqual({(one["mps"], one["wrong"]) for one in found}, {("1", "0")})
            self.assertIn("launches", self.gpuseat("batch", "--status", self.tasks))

    def test_tasks_that_mps_turns_away_get_their_turn(self):
        self.tasks.with_suffix(".py").write_text(THREE_CONTEXTS)
        self.tasks.write_text(f"{sys.executable} {self.tasks}.py\n" * 22)
        batch = json.loads(self.gpuseat("batch", "--json", "--per-gpu=22", self.tasks))
        self.assertEqual(batch["done"], 22)

    def test_a_killed_batch_leaves_no_task_held(self):
        self.tasks.write_text(
            f"(echo $BASHPID >> {self.tasks}.pids; exec {LOADS} --kind jacobi --seconds 60)\n" * 8
        )

        def states():
            pids = Path(f"{self.tasks}.pids")
            files = [Path("/proc", pid, "stat") for pid in pids.read_text().split()] if pids.exists() else []
            return {file.read_text().rpartition(")")[2].split()[0] for file in files if file.exists()} - {"Z"}

        with subprocess.Popen([GPUSEAT, "batch", self.tasks], env={**os.environ, **self.env}) as batch:
            measured = wait_until(lambda: "does best" in self.gpuseat("batch", "--status", self.tasks))
            batch.kill()  # its reapers cancel each task's GPU work before they stop it
        self.assertTrue(measured)
        self.assertTrue(wait_until(lambda: not states()), states())


if __name__ == "__main__":
    unittest.main()
