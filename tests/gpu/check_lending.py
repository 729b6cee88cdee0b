#!/usr/bin/env python3
"""An idle PyTorch kernel lends a real NVIDIA GPU to background work: `python3 tests/gpu/check_lending.py`.

CELLS says how often the kernel takes the GPU back (default 20).
Fewer are run once BUDGET seconds have passed (default 120), and the figures say how many.
"""

import json
import os
import queue
import statistics
import subprocess
import sys
import threading
import time
import unittest

from check import BUILD, GPUSEAT, OnRealGpu, wait_until

# Runs each line of its input, and prints the value.
KERNEL = """
import hashlib, os, sys
if "reserve" in sys.argv:
    import gpuseat
    held = gpuseat.reserve(lend_after=0.2)
import torch
torch.manual_seed(0)
data = torch.rand(int(float(sys.argv[1]) * 2**28), device="cuda")
def cell():
    square = data[: 2**20].view(1024, 1024)
    sums = torch.cat([data.view(1024, -1).amax(1), data.view(1024, -1).sum(1), (square @ square)[0]])
    return hashlib.sha256(repr(sums.tolist()).encode()).hexdigest()
for line in sys.stdin:
    print(eval(line), flush=True)
"""
# Does the same work again and again until the file exists, and prints the seconds and the bits of each round.
BORROWER = """
import hashlib, os, sys, time, torch
torch.manual_seed(1)
data = torch.rand(2**29, device="cuda")
weights = data[: 2**22].view(2048, 2048) - 0.5
while not os.path.exists(sys.argv[1]):
    began, state = time.monotonic(), weights
    for step in range(200):
        state = torch.tanh(state @ weights / 8)
    sums = torch.cat([state.sum(1), data.view(1024, -1).sum(1)]).tolist()
    print(time.monotonic() - began, hashlib.sha256(repr(sums).encode()).hexdigest(), flush=True)
"""
CELLS = int(os.environ.get("CELLS", 20))
BUDGET = float(os.environ.get("BUDGET", 120))


class Program:
    def __init__(self, test, *command):
        self.test = test
        env = {**os.environ, **test.env, "PYTHONPATH": str(BUILD / "python")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*map(str, command)], env=env, text=True, **pipes)
        test.addCleanup(self.process.__exit__, None, None, None)
        test.addCleanup(self.process.kill)
        self.lines = queue.Queue()
        threading.Thread(target=lambda: [*map(self.lines.put, self.process.stdout)], daemon=True).start()

    def line(self, seconds=30):
        try:
            return self.lines.get(timeout=seconds).split()
        except queue.Empty:
            self.test.fail(f"no line came, and the queue is:\n{self.test.gpuseat('queue')}")

    def ask(self, text):
        print(text, file=self.process.stdin, flush=True)
        return self.line()[0]


class Lending(OnRealGpu):
    def start_borrower(self, name, *under):
        stop = f"{self.env['GPUSEAT_RUNTIME_DIR']}/{name}"
        return Program(self, *under, sys.executable, "-c", BORROWER, stop), stop

    def finish(self, borrower, stop):
        open(stop, "w").close()
        self.assertEqual(borrower.process.wait(30), 0)

    def is_lent(self):
        return any(one["lent"] for one in json.loads(self.gpuseat("queue", "--json"))["holders"])

    def test_1_a_kernel_of_8_gib_lends_to_a_borrower_of_2(self):
        began = time.monotonic()
        kernel = Program(
            self, GPUSEAT, "run", "--reserve=1", "--lend-after=200ms", "--", sys.executable, "-c", KERNEL, 8
        )
        bare, stop = self.start_borrower("bare")
        bits = kernel.ask("cell()")
        bare.line()
        alone = [bare.line() for _ in range(24)][4:]
        self.finish(bare, stop)

        borrower, stop = self.start_borrower("borrower", GPUSEAT, "run", "--background", "--")
        rounds = [borrower.line() for _ in range(24)]
        self.assertTrue(self.is_lent())
        usual, borrowed = (statistics.median(float(one[0]) for one in some) for some in (alone, rounds[4:]))
        print(f"\nspeed of the borrower: {usual / borrowed:.3f} of alone ({usual:.4f} s a round)", flush=True)

        seconds = []
        while len(seconds) < CELLS and time.monotonic() - began < BUDGET:
            asked = time.monotonic()
            answer = kernel.ask("cell()")
            seconds.append(time.monotonic() - asked)
            print(
                f"cell {len(seconds)}: {seconds[-1]:.2f} s, at {time.monotonic() - began:.0f} s", flush=True
            )
            self.assertEqual(answer, bits)
            # The borrower is parked now, so any line after these says that it is back on the GPU.
            while not borrower.lines.empty():
                rounds.append(borrower.line())
            rounds += [borrower.line(), borrower.line()]
        self.finish(borrower, stop)
        print(
            f"{len(seconds)} cells: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
        )
        print(self.gpuseat("usage", "--by=job"), flush=True)
        self.assertEqual({one[1] for one in rounds}, {alone[0][1]})
        self.assertGreaterEqual(usual / borrowed, 0.95)
        self.assertLessEqual(max(seconds), 5)

    def test_2_a_kernel_that_reserves_from_python_lends(self):
        kernel = Program(self, sys.executable, "-c", KERNEL, 0.25, "reserve")
        bits = kernel.ask("cell()")
        borrower = Program(self, GPUSEAT, "run", "--background", "--", "sleep", 600)
        self.assertTrue(wait_until(self.is_lent), self.gpuseat("queue"))
        asked = time.monotonic()
        self.assertEqual(kernel.ask("cell()"), bits)
        print(f"\nfrom Python: the cell took {time.monotonic() - asked:.2f} s", flush=True)
        borrower.process.kill()


if __name__ == "__main__":
    unittest.main(verbosity=2)
