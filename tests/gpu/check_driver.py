#!/usr/bin/env python3
"""The library inside CUDA programs, on a real GPU with PyTorch, JAX, CuPy and Numba.

`python3 tests/gpu/check_driver.py`. DHFR names OpenMM's 5dfr_solv-cube_equil.pdb, if OpenMM is to be checked.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check import BUILD, GPUSEAT, NBODY, ROOT, WHEREAMI, OnRealGpu, fields, output, wait_until
from common import LOADS, mps_by_hand

sys.path.insert(0, str(ROOT / "tests/support"))
from pages import PIPES, Task  # noqa: E402

PROGRAM = [sys.executable, ROOT / "tests/gpu/driver_programs.py"]
WAITER = [sys.executable, ROOT / "tests/fakes/waiter.py"]
CONTEXTS = """
import ctypes, sys
cuda, count = ctypes.CDLL("libcuda.so.1"), 0
while count < 64 and not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)):
    count += 1
print(count, flush=True)
sys.stdin.read()
"""
HOG = """
import ctypes, sys
cuda, size = ctypes.CDLL("libcuda.so.1"), 2**36
cuda.cuInit(0), cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)
while size >= 2**20:
    size >>= bool(cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)))
print("full", flush=True)
sys.stdin.read()
"""


class WithPage(OnRealGpu):
    def start(self, *command, env=None):
        env = {**os.environ, **self.env, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **(env or {})}
        console = subprocess.Popen([BUILD / "tests/page-console", *command], env=env, text=True, **PIPES)
        self.addCleanup(console.__exit__, None, None, None)
        return Task(console)

    def finish(self, task):
        status, said, page = task.finish()
        self.assertEqual(status, 0, said[-3000:])
        return said, page


class Programs(WithPage):
    def test_frameworks_give_the_same_results_and_are_counted(self):
        names = ["eager", "compiled", "graphs", "workers", "profiled", "jax", "cupy", "cooperative", "numba"]
        env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        tasks = [self.start(*PROGRAM, name) for name in names]
        with ThreadPoolExecutor(len(names)) as pool:
            results = [pool.submit(output, [*PROGRAM, name], env) for name in names]
        for name, task, bare in zip(names, tasks, results, strict=True):
            with self.subTest(name):
                said, page = self.finish(task)
                self.assertIn(bare.result().strip(), said.split())
                self.assertGreaterEqual(page["kernels"] + page["graphs"], 100)
                self.assertGreaterEqual(page["graphs"], 100 if name == "graphs" else 0)
                self.assertGreaterEqual(page["contexts"], 1)


class Linked(WithPage):
    def test_a_static_runtime_is_counted_and_runs_under_tools(self):
        for tool in (
            [],
            ["compute-sanitizer"],
            ["ncu", "--clock-control=none", "-c1", "--section=LaunchStats"],
        ):
            with self.subTest(tool):
                said, page = self.finish(self.start(*tool, NBODY, "--steps", "100"))
                self.assertIn("check=ok", said)
                self.assertGreaterEqual(page["kernels"], 0 if tool else 100)

    @unittest.skipUnless("DHFR" in os.environ, "needs OpenMM")
    def test_openmm_is_counted(self):
        dhfr = [sys.executable, ROOT / "examples/openmm_dhfr.py", os.environ["DHFR"], "--steps=1000"]
        said, page = self.finish(self.start(GPUSEAT, "run", "--sync=yield", "--", *dhfr))
        self.assertIn("check=ok", said)
        self.assertGreater(page["kernels"], 10000)


class Sync(OnRealGpu):
    def test_contexts_wait_as_asked_unless_the_program_chooses(self):
        past = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"]
        for mode, program, expected in [
            ("yield", WAITER, "yield"),
            ("block", WAITER, "block"),
            ("yield", [*past, *WAITER], "yield"),
            ("yield", [*WAITER, "primary=4"], "block"),
            ("yield", [*WAITER, "own=8"], "yield"),
            ("yield", [*WAITER, "own=12"], "block"),
        ]:
            self.assertEqual(self.gpuseat("run", f"--sync={mode}", "--", *program), f"{expected}\n")

    def test_the_runtimes_context_yields(self):
        flags = "import cupy, ctypes as c; cupy.zeros(1); f = c.c_uint(); "
        flags += "c.CDLL('libcuda.so.1').cuCtxGetFlags(c.byref(f)); print(f.value & 7)"
        self.assertEqual(self.gpuseat("run", "--sync=yield", "--", sys.executable, "-c", flags), "2\n")

    def test_a_library_that_a_container_lacks_does_no_harm(self):
        self.assertIn("check=ok", output([NBODY], {"CUDA_INJECTION64_PATH": "/nowhere/libcuda.so.1"}))


class Numbers(OnRealGpu):
    def test_a_client_is_shown_a_number(self):
        script = f"echo mask=$CUDA_VISIBLE_DEVICES; {LOADS} --kind jacobi --steps 10"
        shown, ran = fields(self.gpuseat("run", "--mps=on", "--gpus-per-rank=1", "--", "sh", "-c", script))
        self.assertTrue(shown["mask"].isdigit())
        self.assertEqual((ran["mps"], ran["wrong"]), ("1", "0"))

    def test_a_number_that_the_daemon_lacks_leads_to_its_card_with_or_without_the_daemon(self):
        """As on a node's seventh GPU, which this one need not have."""
        as_seventh = 'export CUDA_VISIBLE_DEVICES=6 GPUSEAT_SEAT_NUMBERS="6=$GPUSEAT_SEAT_UUIDS"'
        past = f"export LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"
        gone = "export CUDA_MPS_PIPE_DIRECTORY=/nowhere"
        jacobi = f"{LOADS} --kind jacobi --steps 10"
        seat = ["run", "--mps=on", "--gpus-per-rank=1", "--sync=yield", "--", "sh", "-ec"]
        for steps, mps in [([], "1"), ([past], "1"), ([gone], "0"), ([past, gone], "0")]:
            [ran] = fields(self.gpuseat(*seat, "; ".join([as_seventh, *steps, jacobi])))
            self.assertEqual((ran["mps"], ran["wrong"]), (mps, "0"))


class Parts(OnRealGpu):
    def in_parts(self, *launches):
        def run(launch):
            flags, variable, name = launch
            return self.gpuseat("run", *flags.split(), "--", "env", variable, *PROGRAM, name).strip()

        with ThreadPoolExecutor(len(launches)) as pool:
            return list(pool.map(run, launches))

    def test_frameworks_take_the_part_for_the_card(self):
        allocators = ["backend:native", "backend:cudaMallocAsync", "expandable_segments:True"]
        torch = [("--gpu-mem=8G", f"PYTORCH_CUDA_ALLOC_CONF={name}", "torch_part") for name in allocators]
        torch.append(("--gpu-mem=8G --mps=on", "A=", "torch_part"))
        jax = ("--gpu-mem=8G", "XLA_PYTHON_CLIENT_PREALLOCATE=true", "jax_part")
        self.assertEqual(self.in_parts(*torch, jax), ["8 8 7 7 7"] * 4 + ["6"])

    def test_a_parts_processes_share_its_memory(self):
        first = f"{NBODY} --hold 2000 --seconds 6 & sleep 4"
        said = self.gpuseat(
            "run", "--gpu-mem=4G", "--", "sh", "-c", f"{first}; {NBODY} --hold 2000 2>&1; wait"
        )
        self.assertIn("out of memory", said)
        self.assertEqual(said.count("check=ok"), 1)

    def test_two_programs_have_a_server_each_and_one_is_stopped_without_harm(self):
        part = [GPUSEAT, "run", "--reserve=1/8", "--"]
        fp16 = [*part, LOADS, "--kind", "fp16", "--seconds", "8"]
        commands = [fp16, fp16, [*part, NBODY, "--seconds", "8"]]
        stopped, same, other = (
            subprocess.Popen(one, env=os.environ | self.env, text=True, **PIPES) for one in commands
        )
        self.assertTrue(
            wait_until(lambda: sorted(len(server["clients"]) for server in self.servers()) == [1, 2])
        )
        time.sleep(2)
        stopped.terminate()  # gpuseat has its GPU work cancelled first
        stopped.communicate()
        self.assertNotEqual(stopped.returncode, 0)
        self.assertIn("wrong=0", same.communicate()[0])
        self.assertIn("check=ok", other.communicate()[0])


class Signals(OnRealGpu):
    def interrupt(self, logs, *program):
        """As Ctrl-C does, it signals the whole group. Returns how often MPS has been told to cancel work."""
        part = [GPUSEAT, "run", "--mps=on", f"--mps-log-dir={logs}", "--", *program]
        before = sum(len(server["clients"]) for server in self.servers())
        with subprocess.Popen(part, env=os.environ | self.env, process_group=0, **PIPES) as process:
            self.assertTrue(wait_until(lambda: sum(len(one["clients"]) for one in self.servers()) > before))
            time.sleep(1.5)
            os.killpg(process.pid, signal.SIGINT)
        self.assertNotEqual(process.returncode, 0)
        return sum(log.read_text().count("terminate_client") for log in Path(logs).rglob("control.log"))

    def test_ctrl_c_cancels_a_clients_work_first_and_its_neighbour_runs_on(self):
        fp16 = [LOADS, "--kind", "fp16", "--seconds", "9"]
        with tempfile.TemporaryDirectory() as logs:
            # An idle one first, so that a fault here kills no work in flight.
            cancelled = self.interrupt(logs, WHEREAMI, "--hold", "20")
            self.assertGreater(cancelled, 0)
            neighbour = [GPUSEAT, "run", "--mps=on", f"--mps-log-dir={logs}", "--", *fp16]
            with subprocess.Popen(neighbour, env=os.environ | self.env, text=True, **PIPES) as other:
                self.assertTrue(wait_until(lambda: any(one["clients"] for one in self.servers())))
                self.assertGreater(self.interrupt(logs, *fp16), 0)
                self.assertIn("wrong=0", other.communicate()[0])


class Holds(WithPage):
    def test_clients_take_turns_and_their_products_stay_right(self):
        with mps_by_hand() as mps:
            tasks = [self.start(LOADS, "--kind", "fp16", "--seconds", "6", env=mps) for _ in range(4)]
            for task in tasks:
                task.when(lambda page: page["kernels"] > 100)
            for task in tasks * 3:
                before = task.order("hold")
                time.sleep(0.1)
                self.assertLessEqual(task.order()["kernels"], before["kernels"] + 1)
                task.order("go")
            for said, page in map(self.finish, tasks):
                self.assertEqual([fields(said)[0][name] for name in ("mps", "wrong")], ["1", "0"])
                self.assertAlmostEqual(page["held"], 0.3, delta=0.2)


class Lacks(WithPage):
    def test_pytorch_waits_for_memory_and_recovers_when_it_may_not_have_it(self):
        task = self.start(*PROGRAM, "too_much")
        task.order("company")
        self.assertEqual(task.when(lambda page: page["waiting"])["waiting"][0]["mib"], 2**20)
        task.order("retry", "fail")
        task.when(lambda page: page["failed_allocations"])
        task.order("alone")
        self.assertIn("recovered", self.finish(task)[0])

    def test_a_task_whose_code_finds_no_room_runs_again(self):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "hog.py").write_text(HOG)
            program = shlex.join(map(str, PROGRAM))
            late = f"FULL=full {program} late_code 2>/dev/null || {{ touch failed; exit 1; }}"
            fill = "until grep -qr ready journal/logs; do sleep 0.05; done"
            leave = "timeout 15 sh -c 'until [ -e failed ]; do sleep 0.05; done'"
            hog = f"{fill}; {leave} | {sys.executable} hog.py | {{ read; touch full; }}"
            Path(directory, "late.sh").write_text(late)
            Path(directory, "hog.sh").write_text(f"export LD_LIBRARY_PATH=$BARE_PATH; {hog}")
            batch = [
                "env",
                "-C",
                directory,
                GPUSEAT,
                "batch",
                "--journal=journal",
                "--slots=2",
                "--json",
                "-",
            ]
            env = {**self.env, "BARE_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
            task = json.loads(output(batch, env, "bash late.sh\nbash hog.sh\n"))["tasks"][0]
            self.assertEqual((task["state"], task["attempts"]), ("done", 2))
            self.assertIn("sum=1.000", Path(directory, task["log"]).read_text())

    def test_a_client_that_mps_turns_away_gets_in_once_there_is_room(self):
        with mps_by_hand() as mps:
            env = mps | {"CUDA_DEVICE_MAX_CONNECTIONS": "8"}
            with subprocess.Popen([sys.executable, "-c", CONTEXTS], env=os.environ | env, **PIPES) as crowd:
                self.assertLess(int(crowd.stdout.readline()), 64)
                task = self.start("sh", "-c", 'sleep 0.5; exec "$@"', "-", NBODY, "--steps", "10", env=env)
                task.order("company")
                [lack] = task.when(lambda page: page["waiting"] or page["last_failure"])["waiting"]
            task.order("retry")
            said, page = self.finish(task)
        self.assertTrue(lack["is_context"])
        self.assertIn("check=ok", said)


if __name__ == "__main__":
    unittest.main()
