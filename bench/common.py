"""What the benchmarks share."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("GPUSEAT_TEST_BUILD", ROOT / "build")).resolve()
GPUSEAT = str(BUILD / "bin/gpuseat")
NBODY = str(BUILD / "bin/nbody")
LOADS = str(BUILD / "bench/loads")
# A machine with GPUs to reserve, on one that has none.
DESCRIBED_NODE = [f"--topology={ROOT}/examples/eight-gpus.xml", "--cpus=keep", "--mem=none"]
CONTROL = "nvidia-cuda-mps-control"
# What the examples and loads print: steps a second, or ns/day for DHFR.
RATE = r"(?:steps_per_second=|dhfr: )([\d.]+)"

Env = Mapping[str, str]

# So that a benchmark that is told to end still stops its daemons.
signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def output(command: Sequence[object], env: Env | None = None, text: str = "") -> str:
    words = [str(word) for word in command]
    result = subprocess.run(
        words, env={**os.environ, **(env or {})}, input=text, capture_output=True, text=True, timeout=900
    )
    if result.returncode != 0:
        said = result.stdout[-2000:] + result.stderr[-2000:]
        raise SystemExit(f"{' '.join(words)} ended with {result.returncode}:\n{said}")
    return result.stdout


def seconds_of(command: Sequence[object], env: Env | None = None, text: str = "") -> float:
    began = time.monotonic()
    output(command, env, text)
    return time.monotonic() - began


def total_rate(text: str) -> float:
    return sum(map(float, re.findall(RATE, text)))


def mpirun(ranks: int) -> list[str]:
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", *as_root, "--oversubscribe", "-n", str(ranks)]


def gpu_name() -> str:
    return output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).strip()


def spread(values: Sequence[float], digits: int = 0) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def wait_until(condition: Callable[[], bool], seconds: float = 15) -> bool:
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.005)
    return condition()


def leftovers(runtime: str) -> list[str]:
    """MPS's files under a runtime directory, and the running processes that were given it."""
    found = [str(path) for path in Path(runtime).glob("gpuseat-*/mps-*")]
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"CUDA_MPS_PIPE_DIRECTORY={runtime}/".encode() in (process / "environ").read_bytes():
                found.append(str(process))
    return found


@contextlib.contextmanager
def own_runtime() -> Iterator[Env]:
    """Variables for a cold start of gpuseat, which must have left nothing at the end."""
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        yield dict.fromkeys(["GPUSEAT_RUNTIME_DIR", "GPUSEAT_RESERVE_DIR", "GPUSEAT_HISTORY_DIR"], runtime)
        if not wait_until(lambda: not leftovers(runtime)):
            raise SystemExit(f"left behind: {leftovers(runtime)}")


@contextlib.contextmanager
def warm_mps(env: Env) -> Iterator[None]:
    """gpuseat's daemon, kept between the launches of a sweep."""
    output([GPUSEAT, "mps", "start"], env)
    try:
        yield
    finally:
        output([GPUSEAT, "mps", "stop"], env)


def end_clients(env: Env) -> None:
    """A client that is killed with work on the GPU can harm the server, so its work is cancelled first."""
    for server in output([CONTROL], env, "get_server_list\n").split():
        for client in filter(str.isdigit, output([CONTROL], env, f"get_client_list {server}\n").split()):
            output([CONTROL], env, f"terminate_client {server} {client}\n")
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(client), signal.SIGKILL)


@contextlib.contextmanager
def mps_by_hand() -> Iterator[Env]:
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        env = {"CUDA_MPS_PIPE_DIRECTORY": directory, "CUDA_MPS_LOG_DIRECTORY": directory}
        subprocess.run(
            [CONTROL, "-d"],
            env={**os.environ, **env},
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

        def stop(number: int, _: object) -> None:
            end_clients(env)
            sys.exit(128 + number)

        usual = signal.signal(signal.SIGTERM, stop)
        try:
            wait_until(Path(directory, "control").exists)
            yield env
        finally:
            signal.signal(signal.SIGTERM, usual)
            output([CONTROL], env, "quit\n")


@contextlib.contextmanager
def meeting(copies: int) -> Iterator[Env]:
    """Variables that make the examples start their clocks together, as under `gpuseat tune`."""
    with tempfile.TemporaryDirectory() as directory:
        yield {"GPUSEAT_MEETING_DIR": directory, "GPUSEAT_MEETING_SIZE": str(copies)}
