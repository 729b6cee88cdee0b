#!/usr/bin/env python3
"""The checks that need a real NVIDIA GPU, its MPS and Open MPI: `python3 tests/gpu/check.py`.

They change no setting of the card, and kill no client that has work in flight.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
from common import (  # noqa: E402
    BUILD,
    GPUSEAT,
    NBODY,
    ROOT,
    mpirun,
    mps_by_hand,
    output,
    own_runtime,
    wait_until,
)

WHEREAMI = str(BUILD / "bin/whereami")
PROGRAMS = BUILD / "tests/gpu"


def fields(text):
    return [
        dict(word.split("=", 1) for word in line.split() if "=" in word)
        for line in text.splitlines()
        if "=" in line
    ]


class OnRealGpu(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.env = stack.enter_context(own_runtime())
        self.addCleanup(self.gpuseat, "mps", "stop")

    def gpuseat(self, *arguments, under=()):
        return output([*under, GPUSEAT, *arguments], self.env)

    def column(self, name, *arguments, under=()):
        return [rank[name] for rank in fields(self.gpuseat("run", *arguments, under=under))]

    def servers(self):
        return [
            server
            for daemon in json.loads(self.gpuseat("mps", "status", "--json"))["daemons"]
            for server in daemon["servers"]
        ]

    def start_idle_client(self, *flags):
        command = [GPUSEAT, "run", *flags, "--", WHEREAMI, "--hold", "4"]
        process = subprocess.Popen(command, env={**os.environ, **self.env}, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        return process, fields(process.stdout.readline())[0]


class Seats(OnRealGpu):
    def test_eight_mpi_ranks_get_their_seats_and_are_clients(self):
        ranks = fields(self.gpuseat("run", "--", WHEREAMI, under=mpirun(8)))
        seats = json.loads(self.gpuseat("plan", "-n", "8", "--json"))["seats"]
        self.assertEqual(
            {(rank["as_seated"], rank["mps"], rank["check"]) for rank in ranks}, {("yes", "yes", "ok")}
        )
        self.assertEqual(sorted(rank["cpus"] for rank in ranks), sorted(seat["cpus"] for seat in seats))

    def test_one_rank_or_mps_off_is_no_client(self):
        self.assertEqual(self.column("mps", "--", WHEREAMI), ["no"])
        self.assertEqual(self.column("mps", "-n", 2, "--mps", "off", "--", WHEREAMI), ["no"] * 2)

    def test_every_spelling_of_the_mask_reaches_the_card(self):
        for flags in (["--gpu-ids", "index"], ["--visible", "all"], ["--visible", "keep"]):
            ranks = fields(self.gpuseat("run", "-n", 2, *flags, "--", WHEREAMI))
            self.assertEqual([(rank["as_seated"], rank["mps"]) for rank in ranks], [("yes", "yes")] * 2)

    def test_the_solver_is_right_wherever_it_assembles(self):
        for assembly in ("cpu", "gpu"):
            poisson = [str(BUILD / "bin/poisson"), "--cells", "128", "--assembly", assembly]
            self.assertEqual(self.column("check", "--", *poisson, under=mpirun(2)), ["ok"])

    def test_the_nbody_is_right_alone_in_slices_and_across_ranks(self):
        self.assertEqual(self.column("check", "--", NBODY, "--steps", 20, "--slices", 3), ["ok"])
        self.assertEqual(self.column("mps_clients", "--", NBODY, "--steps", 20, under=mpirun(4)), ["4"])

    def test_two_ranks_exchange_a_buffer_by_ipc(self):
        for mps in ("on", "off"):
            self.assertEqual(
                self.column("check", "--mps", mps, "--", PROGRAMS / "ipc_exchange", under=mpirun(2)),
                ["ok"] * 2,
            )

    def test_two_separate_runs_share_one_server(self):
        pids = {int(self.start_idle_client("--mps", "on")[1]["pid"]) for _ in range(2)}
        (server,) = self.servers()
        self.assertEqual({client["pid"] for client in server["clients"]}, pids)

    def test_a_share_caps_the_sms(self):
        whole, half = (
            int(self.column("sms", "--mps", "on", "--share", share, "--", WHEREAMI)[0]) for share in (100, 50)
        )
        self.assertAlmostEqual(half, whole / 2, delta=2)

    def test_the_memory_limit_holds(self):
        for mib, granted in ((256, "yes"), (4096, "no")):
            self.assertEqual(
                self.column("granted", "--mem-limit", "2G", "--", PROGRAMS / "allocate", "--mib", mib),
                [granted],
            )

    def test_as_many_clients_attach_as_gpuseat_allows(self):
        ranks = max(
            n
            for n in range(2, 20)
            if json.loads(self.gpuseat("plan", "-n", n, "--connections", 8, "--json"))["mps"] != "off"
        )
        self.assertEqual(
            self.column("mps", "-n", ranks, "--connections", 8, "--", WHEREAMI, "--hold", 5), ["yes"] * ranks
        )

    def test_start_status_two_runs_and_stop(self):
        self.gpuseat("mps", "start")
        (before,) = self.servers()
        self.assertEqual(self.column("mps", "--", WHEREAMI), ["yes"])
        self.assertEqual(self.column("mps", "--", WHEREAMI, under=mpirun(2)), ["yes"] * 2)
        plain = output(["sh", "-ec", f'eval "$({GPUSEAT} mps env)"; {WHEREAMI}'], self.env)
        self.assertEqual(fields(plain)[0]["mps"], "yes")
        self.assertEqual(
            [(server["pid"], server["state"]) for server in self.servers()], [(before["pid"], "ACTIVE")]
        )
        self.gpuseat("mps", "stop")
        self.assertEqual(self.servers(), [])

    def test_limits_given_to_start_hold_for_every_client(self):
        self.gpuseat("mps", "start", "--share", 25, "--mem-limit", "1500M")
        self.assertEqual(self.servers()[0]["share"], 25)
        self.assertEqual(self.column("granted", "--", PROGRAMS / "allocate", "--mib", 4096), ["no"])

    def test_a_daemon_started_by_hand_is_adopted(self):
        with mps_by_hand() as by_hand:
            env = {**self.env, **by_hand}
            self.assertEqual(json.loads(output([GPUSEAT, "plan", "--json"], env))["mps"], "adopt")
            self.assertEqual(fields(output([GPUSEAT, "run", "--", WHEREAMI], env))[0]["mps"], "yes")

    def test_idle_copies_end_on_sigterm(self):
        process, _ = self.start_idle_client("-n", "2")
        process.stdout.readline()
        process.terminate()
        self.assertEqual(process.wait(), 143)
        self.assertTrue(wait_until(lambda: not self.servers()))

    def test_threads_seat_themselves(self):
        python = [sys.executable, ROOT / "examples/library/seat_threads.py"]
        env = {**self.env, "LD_LIBRARY_PATH": f"{BUILD}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}"}
        uuids = {
            gpu["uuid"]
            for seat in json.loads(self.gpuseat("plan", "--json"))["seats"]
            for gpu in seat["gpus"]
        }
        for command in ([BUILD / "bin/gpu_threads", 4], [BUILD / "bin/seat_threads"], python):
            seen = {thread["uuid"] for thread in fields(output(command, env))}
            self.assertTrue(seen and seen <= uuids, seen)
        seated = fields(output([*mpirun(2), BUILD / "bin/seat_mpi"], {**env, "GPUSEAT_GPUS": "0"}))
        self.assertEqual([rank["mps"] for rank in seated], ["1", "1"])

    def test_a_card_in_use_is_not_reserved(self):
        process, _ = self.start_idle_client()
        attempt = [
            GPUSEAT,
            "run",
            "--reserve=1",
            "--gpus=0",
            f"--reserve-dir={self.env['GPUSEAT_RUNTIME_DIR']}",
        ]
        refused = subprocess.run([*attempt, "--no-wait", "--", "true"], capture_output=True, text=True)
        self.assertIn("in use without a reservation", refused.stderr)
        process.terminate()
        self.assertEqual(len(fields(output([*attempt, "--wait=10s", "--", WHEREAMI], self.env))), 1)

    @unittest.skipUnless(shutil.which("torchrun"), "needs PyTorch")
    def test_torchrun(self):
        under = ["torchrun", "--nnodes=1", "--master-addr=127.0.0.1", "--nproc-per-node=2", "--no-python"]
        ranks = fields(self.gpuseat("run", "--", WHEREAMI, under=under))
        self.assertEqual(sorted((rank["seat"], rank["mps"]) for rank in ranks), [("0", "yes"), ("1", "yes")])


if __name__ == "__main__":
    unittest.main()
