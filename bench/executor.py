#!/usr/bin/env python3
"""On a real GPU: eight small PyTorch trainings by gpuseat.Executor, `gpuseat batch` and ProcessPoolExecutor.

Each way is timed as a whole command, from the start of its first process to the end of its last.
"""

import argparse
import multiprocessing
import shlex
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import BUILD, GPUSEAT, gpu_name, own_runtime, seconds_of, spread

TRAININGS = 8
WAYS = [
    "batch",
    "Executor",
    "Executor after import torch",
    "Executor, forked after import torch",
    "ProcessPoolExecutor",
]


def train(seed: int, steps: int) -> None:
    """A network of four layers learns to imitate a random linear map."""
    import torch

    torch.manual_seed(seed)
    inputs = torch.randn(1024, 512, device="cuda")
    wanted = inputs @ torch.randn(512, 10, device="cuda") / 20
    layers = [part for _ in range(3) for part in (torch.nn.Linear(512, 512), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(512, 10)).cuda()
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-4)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), wanted)
        loss.backward()
        optimiser.step()
    if not loss.item() < 0.1:
        raise RuntimeError(f"training {seed} ended with a loss of {loss.item()}")


def train_in_pool(way: str, steps: int) -> None:
    import gpuseat

    if way.endswith("import torch"):
        import torch  # noqa: F401
    context = multiprocessing.get_context("fork" if "forked" in way else "spawn")
    with (ProcessPoolExecutor if way == WAYS[-1] else gpuseat.Executor)(TRAININGS, context) as pool:
        list(pool.map(train, range(TRAININGS), [steps] * TRAININGS))


def seconds_for(way: str, steps: int) -> float:
    itself = [sys.executable, __file__, f"--steps={steps}"]
    with tempfile.TemporaryDirectory() as directory, own_runtime() as env:
        if way != "batch":
            return seconds_of([*itself, "--way", way], {**env, "PYTHONPATH": str(BUILD / "python")})
        tasks = Path(directory, "tasks")
        tasks.write_text("".join(f"{shlex.join(itself)} --seed={seed}\n" for seed in range(TRAININGS)))
        return seconds_of([GPUSEAT, "batch", f"--slots={TRAININGS}", tasks], env)


def compare(steps: int, rounds: int) -> None:
    print(f"{gpu_name()}; {TRAININGS} trainings of {steps} steps", flush=True)
    seconds: dict[str, list[float]] = {way: [] for way in WAYS}
    for way in WAYS + WAYS[:2] * (rounds - 1):
        seconds[way].append(seconds_for(way, steps))
        print(f"  {way}: {seconds[way][-1]:.2f} s", flush=True)
    batch, pool = (statistics.median(seconds[way]) for way in (WAYS[0], WAYS[-1]))
    for way, times in seconds.items():
        own = statistics.median(times)
        print(f"{way:36} {spread(times, 2)} s  {batch / own:.3f} x batch  {pool / own:.2f} x {WAYS[-1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--rounds", type=int, default=3, help="of the first two ways")
    parser.add_argument("--seed", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--way", choices=WAYS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.seed is not None:
        train(options.seed, options.steps)
    elif options.way:
        train_in_pool(options.way, options.steps)
    else:
        compare(options.steps, options.rounds)


if __name__ == "__main__":
    main()
