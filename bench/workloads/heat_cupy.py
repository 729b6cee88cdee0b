"""Heat spreading over a plate, in CuPy."""

import cupy
from pace import report

plate = cupy.zeros((2048, 2048), dtype=cupy.float32)
plate[0] = 1


def sweeps() -> float:
    for _ in range(50):
        plate[1:-1, 1:-1] = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
    return float(plate.sum())


report(sweeps)
