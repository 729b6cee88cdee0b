"""How the Python workloads time themselves."""

import time
from collections.abc import Callable

SECONDS = 1.5


def report(work: Callable[[], float]) -> None:
    """Prints the first call's result, and how many calls a second follow it."""
    result = work()
    began, calls = time.monotonic(), 0
    while time.monotonic() - began < SECONDS:
        work()
        calls += 1
    print(f"rate={calls / (time.monotonic() - began):.3f} result={result:.6e}\n", end="", flush=True)
