#!/usr/bin/env python3
"""Reservations, stopping and suspending on a real NVIDIA GPU: `python3 tests/gpu/check_turns.py`."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
import unittest
from pathlib import Path

from check import GPUSEAT, NBODY, PROGRAMS, WHEREAMI, OnRealGpu, fields, output, wait_until

ITERATE = str(PROGRAMS / "iterate")
TRAINING = """
import hashlib, torch
torch.manual_seed(0)
ballast = torch.rand(2**30, device="cuda")
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1)).cuda()
optimiser = torch.optim.Adam(model.parameters())
for step in range(4000):
    batch = torch.randn(256, 512, device="cuda")
    optimiser.zero_grad()
    (model(batch) - batch[:, :1].sin()).square().mean().backward()
    optimiser.step()
    if step == 200:
        print("under_way=yes", flush=True)
state = torch.cat([ballast[::999], *(weights.detach().flatten() for weights in model.parameters())])
print("bits=" + hashlib.sha256(state.cpu().numpy().tobytes()).hexdigest())
"""
# Takes all of the card but for so many MiB, and gives it back slowly while the file exists, if one is named.
FILLER = """
import ctypes, os, sys, time
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
free, total, blocks = ctypes.c_size_t(), ctypes.c_size_t(), []
for size, left in (1024, int(sys.argv[1]) + 2048), (16, int(sys.argv[1])):
    while not cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) and free.value >> 20 > left:
        blocks.append(ctypes.c_void_p())
        assert cuda.cuMemAlloc_v2(ctypes.byref(blocks[-1]), ctypes.c_size_t(size << 20)) == 0
print(f"free={free.value >> 20}", flush=True)
while blocks:
    time.sleep(0.5)
    if sys.argv[2:] and os.path.exists(sys.argv[2]):
        cuda.cuMemFree_v2(blocks.pop())
"""


class Turns(OnRealGpu):
    def setUp(self):
        super().setUp()
        self.place = Path(self.env["GPUSEAT_RUNTIME_DIR"])
        self.env = {**self.env, "XDG_STATE_HOME": str(self.place)}

    def call(self, *arguments):
        command = [GPUSEAT, *map(str, arguments)]
        return subprocess.run(command, env={**os.environ, **self.env}, capture_output=True, text=True)

    def batch(self, lines, *flags):
        (self.place / "tasks").write_text("".join(f"{line}\n" for line in lines))
        tasks = json.loads(self.call("batch", "--json", *flags, self.place / "tasks").stdout)["tasks"]
        return [(task["state"], Path(task["log"]).read_text()) for task in tasks]

    def submit_and_await_output(self, *arguments):
        job = self.gpuseat("submit", *arguments).strip()
        self.addCleanup(self.call, "queue", "cancel", job)
        self.assertTrue(wait_until(lambda: fields(self.gpuseat("queue", "log", job)), 60))
        return job

    def last_words(self, job):
        self.gpuseat("queue", "wait", job)
        return fields(self.gpuseat("queue", "log", job))[-1]

    def test_a_task_saves_its_state_at_its_timeout_and_its_neighbour_runs_on(self):
        # The third starts when the second has ended, so it is at work when the first is stopped.
        lines = [ITERATE, "sleep 2", f"{NBODY} --seconds 3.5"]
        saver, _, neighbour = self.batch(lines, "--slots=2", "--timeout=5s")
        self.assertEqual((saver[0], fields(saver[1])[0]["mps"]), ("timeout", "1"))
        self.assertEqual([fields(saver[1])[-1][key] for key in ("asked", "wrong")], ["1", "0"])
        self.assertEqual((neighbour[0], fields(neighbour[1])[-1]["check"]), ("done", "ok"))

    def test_a_busy_task_that_does_not_save_is_cancelled_first_and_its_neighbour_runs_on(self):
        lines = [f"{NBODY} --seconds 12", "sleep 2", f"{NBODY} --seconds 3.5"]
        states = [state for state, _ in self.batch(lines, "--slots=2", "--timeout=5s")]
        self.assertEqual(states, ["timeout", "done", "done"])

    def test_a_parts_memory_is_enforced(self):
        for mib, granted in ((1024, "yes"), (4096, "no")):
            self.assertEqual(
                self.column("granted", "--gpu-mem=3G", "--", PROGRAMS / "allocate", "--mib", mib), [granted]
            )

    def test_a_daemon_serves_new_clients_after_its_files_were_removed(self):
        self.start_idle_client("--reserve=1/4")
        (before,) = self.servers()
        shutil.rmtree(self.place / f"gpuseat-{os.geteuid()}")
        self.assertEqual(self.column("mps", "--reserve=1/4", "--", WHEREAMI), ["yes"])
        self.assertEqual([server["pid"] for server in self.servers()], [before["pid"]])

    def test_a_job_under_mps_is_not_suspended(self):
        job = self.submit_and_await_output("--mps=on", "--", ITERATE, "--steps", 8000)
        self.assertIn("under MPS", self.call("queue", "suspend", job).stderr)
        self.assertEqual(self.last_words(job)["wrong"], "0")

    def lend_the_card(self, job):
        began = time.monotonic()
        self.gpuseat("queue", "suspend", job)
        print(f"suspend {time.monotonic() - began:.1f} s", file=sys.stderr)
        self.assertEqual(
            output(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]).strip(), ""
        )
        self.assertEqual(
            self.column("check", "--reserve=1", "--wait=10s", "--", NBODY, "--seconds", 1), ["ok"]
        )
        began = time.monotonic()
        self.gpuseat("queue", "resume", job)
        print(f"resume {time.monotonic() - began:.1f} s", file=sys.stderr)

    def test_a_suspended_script_lends_its_card_and_loses_no_bit(self):
        job = self.submit_and_await_output("--", "sh", "-c", f"{ITERATE} --mib 1024 --steps 4000; exit $?")
        self.lend_the_card(job)
        self.assertEqual(self.last_words(job), {"steps": "4000", "asked": "0", "wrong": "0"})
        self.assertGreater(json.loads(self.gpuseat("usage", "--json"))["total"]["busy_percent"], 10)

    def test_a_job_is_not_restored_onto_a_full_card(self):
        # Parts, since a request for the whole card waits for any stranger, whatever memory is free.
        part = ["--gpu-mem=1G", "--mps=off", "--interpose=off", "--"]
        job = self.submit_and_await_output(*part, ITERATE, "--mib", 4096, "--steps", 3000)
        self.gpuseat("queue", "suspend", job)
        filler = self.submit_and_await_output(*part, sys.executable, "-c", FILLER, 2048)
        resume = subprocess.Popen([GPUSEAT, "queue", "resume", job], env={**os.environ, **self.env})
        self.addCleanup(resume.wait)
        self.addCleanup(resume.kill)

        def reason():
            waiters = json.loads(self.gpuseat("queue", "--json"))["waiters"]
            return waiters[0]["reason"] if waiters else ""

        self.assertTrue(wait_until(lambda: "where the job needs" in reason(), 60), reason())
        print(reason(), file=sys.stderr)
        self.assertIsNone(resume.poll())
        self.gpuseat("queue", "cancel", filler)
        self.assertEqual(resume.wait(120), 0)
        self.assertEqual(self.last_words(job), {"steps": "3000", "asked": "0", "wrong": "0"})

    def test_a_job_is_restored_soon_after_there_is_just_room(self):
        part = ["--gpu-mem=1G", "--mps=off", "--interpose=off", "--"]
        job = self.submit_and_await_output(*part, ITERATE, "--mib", 4096, "--steps", 3000)
        self.gpuseat("queue", "suspend", job)
        # The filler gives back 16 MiB at a time, until the job has gone on.
        go = self.place / "shrink"
        self.submit_and_await_output(*part, sys.executable, "-c", FILLER, 4096, go)
        go.touch()
        self.gpuseat("queue", "resume", job)
        go.unlink()
        self.assertEqual(self.last_words(job), {"steps": "3000", "asked": "0", "wrong": "0"})

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_a_suspended_training_gives_the_bits_of_an_undisturbed_one(self):
        program = ["--", sys.executable, "-c", TRAINING]
        undisturbed = self.last_words(self.submit_and_await_output(*program))
        job = self.submit_and_await_output(*program)
        self.lend_the_card(job)
        self.assertEqual(self.last_words(job)["bits"], undisturbed["bits"])


if __name__ == "__main__":
    unittest.main()
