"""A stand-in for a CUDA program: attaches to the stand-in MPS if it can, and prints what it got as JSON.

Its arguments are steps to take after that, in order: sleep=SECONDS, until=FILE, exit=STATUS, kill, and
saves, after which it writes its pid to the file `saver`, and on SIGTERM makes the file `saved` and ends.
"""

import json
import os
import signal
import socket
import sys
import time

SHOWN = ("GPUSEAT", "CUDA", "OMP_", "UCX", "SLURM_STEP_GPUS", "SLURM_STEP_ID")
# Left out, since srun mixes lines of more than 1,024 bytes.
INPUTS = ("GPUSEAT_TOPOLOGY", "GPUSEAT_RUNTIME_DIR", "GPUSEAT_RESERVE_DIR", "GPUSEAT_HISTORY_DIR")


def attach():
    """Like CUDA, says nothing when there is no daemon."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(20)
    try:
        connection.connect(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps") + "/control")
        connection.send(f"client {os.getpid()}".encode())
        server, state = connection.recv(100).decode().split()
    except (OSError, ValueError):
        return connection, None, None
    return connection, int(server), state


def memory_policy():
    with open("/proc/self/numa_maps") as maps:
        return maps.readline().split()[1]


def save(*_):
    open("saved", "w").close()
    sys.exit(0)


connection, server, state = attach()
report = {
    "pid": os.getpid(),
    "host": os.uname().nodename,
    "cpus": sorted(os.sched_getaffinity(0)),
    "memory": memory_policy() if os.path.exists("/proc/self/numa_maps") else None,
    "server": server,
    "state": state,
    "env": {k: v for k, v in os.environ.items() if k.startswith(SHOWN) and k not in INPUTS},
}
os.write(1, json.dumps(report, separators=(",", ":")).encode() + b"\n")
for step in sys.argv[1:]:
    name, _, value = step.partition("=")
    if name == "sleep":
        time.sleep(float(value))
    elif name == "until":
        give_up = time.monotonic() + 300
        while not os.path.exists(value) and time.monotonic() < give_up:
            time.sleep(0.005)
    elif name == "exit":
        sys.exit(int(value))
    elif name == "kill":
        os.kill(os.getpid(), 9)
    elif name == "saves":
        signal.signal(signal.SIGTERM, save)
        with open("saver", "w") as saver:
            saver.write(str(os.getpid()))
