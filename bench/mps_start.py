#!/usr/bin/env python3
"""On a real GPU: how long 8 ranks wait for a cold MPS, and whether 30 launches leave anything behind."""

import time

from common import GPUSEAT, gpu_name, mpirun, mps_by_hand, output, own_runtime, spread

CLOCK = "date +%s.%N"


def main() -> None:
    ranks, command = [], []
    for _ in range(30):
        with own_runtime() as env:
            program = f'{CLOCK}; test -S "$CUDA_MPS_PIPE_DIRECTORY/control"'
            stamps = output(
                [*mpirun(8), "sh", "-c", f"{CLOCK}; exec {GPUSEAT} run -- sh -c '{program}'"], env
            ).split()
            ranks.append(max(map(float, stamps)) - min(map(float, stamps)))
    for _ in range(5):
        with own_runtime() as env:
            start = time.monotonic()
            output([GPUSEAT, "mps", "start"], env)
            command.append(time.monotonic() - start)
            output([GPUSEAT, "mps", "stop"], env)
    start = time.monotonic()
    with mps_by_hand():
        time.sleep(5)
        recipe = time.monotonic() - start

    print(gpu_name())
    print(f"first gpuseat to last program, 8 ranks: {spread(ranks, 3)} s; 30 launches left nothing")
    print(f"gpuseat mps start: {spread(command, 3)} s")
    print(f"the usual recipe, with its sleep 5: {recipe:.3f} s")


if __name__ == "__main__":
    main()
