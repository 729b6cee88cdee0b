"""Opens a CUDA context, and keeps it until all the ranks of its launch have tried for theirs."""

import ctypes
import os
import sys
import time
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
status = cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
Path(f"tried-{os.getpid()}").touch()
while len(list(Path().glob("tried-*"))) < int(os.environ["GPUSEAT_SEAT_COUNT"]):
    time.sleep(0.1)
os.write(1, b"failed\n" if status else b"opened\n")
sys.exit(status != 0)
