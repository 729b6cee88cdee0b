#!/usr/bin/env python3
"""Writes made-up recordings of any size, to try `gpuseat report` on."""

import argparse
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

METRICS = [
    "utilisation_percent",
    "sm_percent",
    "occupancy_percent",
    "fp32_percent",
    "fp64_percent",
    "tensor_percent",
    "bandwidth_percent",
    "memory_used_mib",
    "memory_total_mib",
    "pcie_in_mib_per_s",
    "pcie_out_mib_per_s",
    "power_w",
    "power_limit_w",
    "throttled_power_percent",
    "throttled_heat_percent",
    "throttled_hardware_percent",
    "process_count",
    "mps_client_count",
]
CORES_PER_GPU = 16

Load = Callable[[int, float], Mapping[str, float]]


def recording(
    host: str, gpus: int, times: Sequence[float], load: Load, start: float = 1.8e9, command: str = "./app"
) -> Iterator[str]:
    """`load` gives a GPU's values at a time."""
    yield "gpuseat-recording\t1\n"
    yield f"start\t{start}\t{host}\t\t\trun\t{command}\n"
    yield "\t".join(["metrics", *METRICS]) + "\n"
    for core in range(gpus * CORES_PER_GPU):
        socket = 2 * core // (gpus * CORES_PER_GPU)
        yield f"core\t{core}\t{socket}\t{socket}\n"
    for gpu in range(gpus):
        cpus = f"{gpu * CORES_PER_GPU}-{(gpu + 1) * CORES_PER_GPU - 1}"
        names = f"GPU-{host}-{gpu}\t0000:{gpu + 16:02x}:00.0"
        yield f"gpu\t{gpu}\twatched\t{gpu}\t\t{names}\t{cpus}\tMade-up GPU\tNVIDIA\n"
        yield f"seat\t{gpu}\t{gpu}\t{cpus}\t{cpus}\tplain\t\n"
    for time in times:
        for gpu in range(gpus):
            values = load(gpu, time)
            fields = [f"{values[name]:.1f}" if name in values else "" for name in METRICS]
            yield "\t".join(["sample", f"{time:.3f}", str(gpu), *fields]) + "\n"
    yield f"end\t{times[-1]:.3f}\n"


def write_job(directory: Path, nodes: int, gpus: int, hours: float, interval: float = 10) -> None:
    """Every value jumps about, which is the worst case for the page's size."""
    noise = random.Random(1)
    phases = [{name: noise.uniform(0, 100) for name in METRICS[:13]} for _ in range(997)]
    times = [interval * step for step in range(1, int(hours * 3600 / interval) + 1)]

    def load(gpu: int, time: float) -> Mapping[str, float]:
        return phases[(gpu * 131 + int(240 * time / times[-1]) * 17) % len(phases)]

    text = "".join(recording("HOST", gpus, times, load))
    directory.mkdir(parents=True, exist_ok=True)
    for node in range(nodes):
        (directory / f"node{node}.recording").write_text(text.replace("HOST", f"node{node}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--hours", type=float, default=24)
    write_job(**vars(parser.parse_args()))
