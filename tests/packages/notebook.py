"""Runs cells in real Jupyter kernels, as several people on one server would, and prints what they see."""

import json
import re
import subprocess
import time

from jupyter_client.manager import KernelManager


def start(name, kind="python3"):
    manager = KernelManager(transport="ipc", ip=name, kernel_name=kind)
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)
    return manager, client


def run(client, cell, on_text=print):
    def show(message):
        if message["msg_type"] == "stream":
            on_text(message["content"]["text"].strip())
        elif message["msg_type"] == "error":
            print(message["content"]["ename"])

    client.execute_interactive(cell, output_hook=show, timeout=120, stop_on_error=False)


def holders():
    return len(json.loads(subprocess.check_output(["gpuseat", "queue", "--json"]))["holders"])


def press_stop(text):
    print(re.search(r"waits for 2 GPUs", text)[0])
    second_kernel.interrupt_kernel()


first_kernel, first = start("first")
second_kernel, second = start("second")
run(first, "import gpuseat, os; gpu = gpuseat.reserve(gpus=1, among=0)")
print("holders:", holders())
run(second, "import gpuseat; gpuseat.reserve(gpus=2)", press_stop)
run(first, "def mask(_): return os.environ['CUDA_VISIBLE_DEVICES']")
run(
    first,
    "with gpuseat.Executor(1, mps=True) as pool: masks = set(pool.map(mask, range(3)))",
)
run(first, "print(masks, end='')")
run(second, "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); gpuseat.reserve()")
third_kernel, third = start("third", "gpu")
run(third, "import ctypes; cuda, size = ctypes.CDLL('libcuda.so.1'), ctypes.c_size_t(); cuda.cuInit(0)")
run(third, "cuda.cuDeviceTotalMem_v2(ctypes.byref(size), 0); print(f'{size.value >> 30} GiB', end='')")
for kernel in (first_kernel, second_kernel, third_kernel):
    kernel.shutdown_kernel()
give_up = time.monotonic() + 60
while holders() and time.monotonic() < give_up:
    time.sleep(0.05)
print("holders:", holders())
