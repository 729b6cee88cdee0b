#!/usr/bin/env python3
"""torchrun and `tune` on a real NVIDIA GPU with PyTorch: `python3 tests/gpu/check_programs.py`."""

import json
import sys
import tempfile
import unittest
from pathlib import Path

from check import WHEREAMI, OnRealGpu

TRAIN = """import os, sys, time, pathlib, torch, torch.distributed as dist
dist.init_process_group("gloo")
pathlib.Path(sys.argv[1], os.environ["GPUSEAT_TASK_ID"] + ".here").touch()
while len(list(pathlib.Path(sys.argv[1]).glob("*.here"))) < 2:
    time.sleep(0.1)
print("world", dist.get_world_size(), int(torch.ones(3, device="cuda").sum()))
"""


class Programs(OnRealGpu):
    def test_two_torchrun_jobs_run_side_by_side(self):
        for flags in ("", "--rdzv-backend=c10d"):
            with self.subTest(flags), tempfile.TemporaryDirectory() as directory:
                Path(directory, "train.py").write_text(TRAIN)
                line = f"{sys.executable} -m torch.distributed.run {flags} {directory}/train.py {directory}\n"
                Path(directory, "tasks").write_text(line * 2)
                output = self.gpuseat("batch", "--json", "--per-gpu=2", "--timeout=90s", f"{directory}/tasks")
                for task in json.loads(output)["tasks"]:
                    self.assertIn("world 1 3", Path(task["log"]).read_text())

    def test_copies_that_cannot_write_to_the_users_files_still_use_the_gpu_and_mps(self):
        with tempfile.TemporaryDirectory() as directory:
            result = Path(directory, "result")
            result.write_text("mine")
            script = Path(directory, "app.sh")
            script.write_text(f"echo trial > {result}\n{WHEREAMI} && echo speed=1\n")
            flags = ["--trials=2", "--svg=none", "--metric=speed=(1)", f"--workdir={directory}/work"]
            self.gpuseat("tune", *flags, "--", "sh", str(script))
            shared = [log.read_text() for log in Path(directory).glob("work/*/trial-2/*.log")]
            self.assertTrue(shared and all("mps=yes" in log and "check=ok" in log for log in shared), shared)
            self.assertEqual(result.read_text(), "mine", "this kernel may have no Landlock")

    def test_tune_tells_a_brief_client_from_a_program_that_leaves_the_gpu_alone(self):
        flags = ["--json", "--trials=2", "--svg=none", "--metric=speed=(1)"]
        for program, shares in ((WHEREAMI, True), ("true", False)):
            found = json.loads(self.gpuseat("tune", *flags, "--", "sh", "-c", f"{program} && echo speed=1"))
            self.assertEqual(any(setting["mps"] for setting in found["settings"]), shares)


if __name__ == "__main__":
    unittest.main()
