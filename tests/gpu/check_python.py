#!/usr/bin/env python3
"""The checks of the Python module that need a real NVIDIA GPU, PyTorch and JAX. Run this file."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
from common import BUILD, output, own_runtime  # noqa: E402

PREAMBLE = """import json, os, subprocess, warnings, gpuseat
def top():
    return json.loads(subprocess.check_output("gpuseat top --once --json --interval=0.2".split()))["gpus"][0]
def role(): return next(one["mps"] for one in top()["processes"] if one["pid"] == os.getpid())
def refused(call):
    try: call()
    except gpuseat.CudaStartedError: return True
def with_torch(size):
    import torch
    return int((torch.ones(size, size, device="cuda") @ torch.ones(size, size, device="cuda")).sum()), role()
def is_metered(size):
    with_torch(size)
    maps = open("/proc/self/maps").read()
    return "libgpuseat-driver" in maps and "/SYSV" in maps
def with_jax(size):
    import jax.numpy
    ones = jax.numpy.ones((size, size))
    return int((ones @ ones).sum()), next(iter(ones.devices())).platform, role()
if __name__ == "__main__":
"""


class Module(unittest.TestCase):
    def shown(self, *lines, as_file=True):
        """The value of the last line."""
        text = PREAMBLE + "".join(f" {line}\n" for line in [*lines[:-1], f"print(json.dumps(({lines[-1]})))"])
        with own_runtime() as env, tempfile.NamedTemporaryFile("w", suffix=".py") as script:
            print(text, file=script, flush=True)
            env = {**env, "PYTHONPATH": str(BUILD / "python"), "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
            return json.loads(output([sys.executable, *([script.name] if as_file else ["-c", text])], env))

    def test_a_seat_after_importing_torch(self):
        lines = ["import torch", "torch.cuda.device_count()", "seat = gpuseat.seat(1, 4)"]
        threads = "torch.get_num_threads() == int(os.environ['OMP_NUM_THREADS'])"
        last = f"with_torch(8), {threads}, refused(gpuseat.reserve)"
        self.assertEqual(self.shown(*lines, last), [[512, "client"], True, True])

    def test_a_part_holds_torch_to_its_memory(self):
        lines = [
            "import torch",
            "with gpuseat.reserve(gpu_mem='4G', wait=30) as held:",
            "  result, job = with_torch(8), top()['holders'][0]['id']",
            "  try: fits = bool(torch.empty(6 << 30, dtype=torch.uint8, device='cuda').numel())",
            "  except torch.OutOfMemoryError: fits = False",
        ]
        last = "result, job == held.id, fits, top()['holders'], top()['used_but_not_reserved']"
        self.assertEqual(self.shown(*lines, last), [[512, "client"], True, False, [], True])

    def test_a_part_for_jax(self):
        lines = ["import jax", "gpuseat.reserve(gpu_mem='10G', wait=30)"]
        last = "with_jax(8), refused(gpuseat.seat)"
        self.assertEqual(self.shown(*lines, last), [[512, "gpu", "client"], True])

    def test_jax_in_a_pool(self):
        lines = [
            "import jax",
            "with gpuseat.Executor(3) as pool: results = list(pool.map(with_jax, [8] * 3))",
        ]
        self.assertEqual(self.shown(*lines, "results"), [[512, "gpu", "client"]] * 3)

    def test_a_pools_workers_are_metered(self):
        line = "with gpuseat.Executor(2) as pool: results = list(pool.map(is_metered, [8] * 2))"
        self.assertEqual(self.shown(line, "results"), [True, True])

    def test_torch_in_a_notebooks_pool(self):
        lines = [
            "import torch",
            "with gpuseat.Executor(3) as pool: results = list(pool.map(with_torch, [8] * 3))",
        ]
        last = "results, torch.cuda.is_available(), refused(gpuseat.Executor)"
        self.assertEqual(self.shown(*lines, last, as_file=False), [[[512, "client"]] * 3, True, True])


if __name__ == "__main__":
    unittest.main()
