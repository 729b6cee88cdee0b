"""A stand-in for a CUDA program that prints how its context waits. It also runs on a real driver.

Its arguments: own=FLAGS makes a context of its own, as OpenMM does; primary=FLAGS sets the primary one's.
"""

import ctypes
import os
import sys
import time

ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
cuda = ctypes.CDLL(None)  # finds functions as a program that is linked to the driver does
choices = {name: int(value) for name, _, value in (word.partition("=") for word in sys.argv[1:])}
context, flags = ctypes.c_void_p(), ctypes.c_uint()
assert cuda.cuInit(0) == 0
if "own" in choices:
    assert cuda.cuCtxCreate_v4(ctypes.byref(context), None, choices["own"], 0) == 0
else:
    # The stand-in driver has no threads, so any other is gpuseat's. A real one keeps its own.
    give_up = time.monotonic() + (60 if "FAKE_NVML" in os.environ else 0.5)
    while len(os.listdir("/proc/self/task")) > 1 and time.monotonic() < give_up:
        time.sleep(0.005)
    if "primary" in choices:
        assert cuda.cuDevicePrimaryCtxSetFlags_v2(0, choices["primary"]) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuCtxGetFlags(ctypes.byref(flags)) == 0
os.write(1, {0: b"unchosen\n", 1: b"spin\n", 2: b"yield\n", 4: b"block\n"}[flags.value & 7])
