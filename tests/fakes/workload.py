"""A stand-in for a program whose speed depends on how it shares a GPU. It prints its speed.

Alone it does 100. Under MPS the card gives at most the first argument in all; time-sliced it gives 50.
"""

import os
import socket
import sys
from pathlib import Path

copies = int(os.environ["GPUSEAT_SEAT_COUNT"])
share = int(os.environ.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", 100))
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
    under_mps = client.connect_ex(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/none") + "/control") == 0
    if under_mps and "no-gpu" not in sys.argv:
        client.send(b"client %d" % os.getpid())
        client.recv(100)
total = min(100 * copies, int(sys.argv[1])) * (1.2 if share == 25 and copies >= 8 else 1)
total = 100 if copies == 1 else total * (0.9 if copies > 8 else 1) if under_mps else 50
total *= 0.8 if "CUDA_DEVICE_MAX_CONNECTIONS" in os.environ else 1
Path("result").write_text("wrong" if "fragile" in sys.argv and share == 25 else "right")
print(f"warming up, speed: 1\nspeed: {total / copies}\nspeed: {total / copies}\ntime: {copies / total}")
