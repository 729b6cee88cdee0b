#!/usr/bin/env python3
"""On a real GPU: GROMACS, PETSc, JAX, Lightning, Accelerate and CuPy, with and without gpuseat.

`--install` first puts GROMACS and PETSc from conda-forge under the prefix, with micromamba.
The Python packages are those of the interpreter that runs this.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import GPUSEAT, ROOT, Env, gpu_name, mpirun, mps_by_hand, output, own_runtime, spread

WORKLOADS = ROOT / "bench/workloads"
RUN = [GPUSEAT, "run"]
PETSC_ON_GPU = shlex.split("-mat_type aijcusparse -vec_type cuda -pc_type jacobi -use_gpu_aware_mpi 0")
# For four processes without gpuseat, which may crawl or wait for one that has died.
PATIENCE = 25
TIMED_OUT = 124

Command = Sequence[object]


@dataclass
class Outcome:
    rates: list[float]
    results: list[float]
    seconds: float
    said: str
    status: int


@dataclass
class Program:
    command: Command
    # The launcher that makes four ranks of it. Without one, four copies run side by side.
    launcher: Command = ()


def install(prefix: Path) -> None:
    for name, packages in [("gromacs", ["gromacs=2026=nompi_cuda*"]), ("petsc", ["petsc=3.24=cuda13*"])]:
        output(["micromamba", "create", "--yes", "--prefix", prefix / name, "-c", "conda-forge", *packages])
    petsc = prefix / "petsc"
    flags = [f"-I{petsc}/include", f"-L{petsc}/lib", f"-Wl,-rpath,{petsc}/lib", "-lpetsc", "-lmpi", "-lm"]
    output(["cc", "-O2", WORKLOADS / "poisson_petsc.c", *flags, "-o", petsc / "bin/poisson_petsc"])


def figures(pattern: str, text: str) -> list[float]:
    return [float(found) for found in re.findall(pattern, text, re.MULTILINE)]


def first_potential(log: str) -> float:
    """GROMACS prints energies in columns of 15, under their names."""
    names, values = re.findall(r"^(.*  Potential.*)\n(.*)", log, re.MULTILINE)[0]
    return float(values.split()[names.index(" Potential") // 15])


def attempt(commands: Sequence[Command], env: Env | None = None) -> Outcome:
    """Runs the commands side by side in an empty directory, and collects what they and GROMACS's logs say."""
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("a+") as printed:
        began = time.monotonic()
        processes = [
            subprocess.Popen(
                [str(word) for word in command],
                env={**os.environ, **(env or {})},
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
            )
            for command in commands
        ]
        statuses = [process.wait() for process in processes]
        seconds = time.monotonic() - began
        printed.seek(0)
        said = printed.read()
        logs = [path.read_text() for path in Path(directory).glob("*/md.log")]
    logs = [log for log in logs if "\nPerformance:" in log]
    rates = figures(r"rate=(\S+)", said) + figures(r"^Performance: +(\S+)", "".join(logs))
    results = figures(r"result=(\S+)", said) + [first_potential(log) for log in logs]
    return Outcome(rates, results, seconds, said, next(filter(None, statuses), 0))


def seated(commands: Sequence[Command]) -> Outcome:
    with own_runtime() as env:
        outcome = attempt(commands, env)
    if outcome.status:
        raise RuntimeError(f"failed under gpuseat:\n{outcome.said[-1500:]}")
    return outcome


def agreement(results: Sequence[float]) -> str:
    if not all(math.isclose(result, results[0], rel_tol=1e-4) for result in results):
        raise RuntimeError(f"the results differ: {results}")
    return f"{len(results)} results agree"


def compare(program: Program, repeats: int) -> Iterator[str]:
    command, launcher = program.command, program.launcher
    bare, ours = [], []
    for _ in range(repeats):
        bare.append(attempt([command]))
        if bare[-1].status:
            raise RuntimeError(f"fails without gpuseat:\n{bare[-1].said[-1500:]}")
        ours.append(seated([[*RUN, "--", *command]]))
    bare_rates, our_rates = ([run.rates[0] for run in runs] for runs in (bare, ours))
    ratio = statistics.median(our_rates) / statistics.median(bare_rates)
    yield f"one: bare {spread(bare_rates, 2)}, gpuseat {spread(our_rates, 2)}, {ratio:.3f} x"

    bare.append(attempt([["timeout", PATIENCE, *launcher, *command]] * (1 if launcher else 4)))
    ours.append(seated([[*launcher, *RUN, "--", *command] if launcher else [*RUN, "-n", 4, "--", *command]]))
    without = {0: f"{sum(bare[-1].rates):.2f}", TIMED_OUT: "does not end"}.get(bare[-1].status, "fails")
    yield f"four, in all: bare {without}, gpuseat {sum(ours[-1].rates):.2f}"
    yield from {line for run in ours for line in run.said.splitlines() if line.startswith("gpuseat:")}
    yield agreement([result for run in bare + ours for result in run.results])


def mdrun(water: Path, flags: str) -> str:
    timed = "-resethway -notunepme -noconfout"
    return f'cd "$(mktemp -d -p .)" && gmx mdrun -s {shlex.quote(str(water))} {timed} {flags}'


def ensemble(water: Path, repeats: int) -> Iterator[str]:
    """Eight runs: by hand as NVIDIA's recipe has it, and through `batch`. The time includes MPS's start."""
    flags = "-ntmpi 1 -nsteps 10000 -nb gpu -pme gpu -update gpu"
    each = len(os.sched_getaffinity(0)) // 8
    pinned = [f"{flags} -ntomp {each} -pin on -pinstride 1 -pinoffset {i * each}" for i in range(8)]
    tasks = water.with_name("tasks")
    tasks.write_text(f"{mdrun(water, flags)}\n" * 8)

    def by_hand() -> Outcome:
        began = time.monotonic()
        with mps_by_hand() as env:
            outcome = attempt([["sh", "-c", mdrun(water, line)] for line in pinned], env)
        outcome.seconds = time.monotonic() - began
        return outcome

    def batch() -> Outcome:
        return seated([["sh", "-c", 'cp "$1" tasks && exec "$0" batch --per-gpu 8 tasks', GPUSEAT, tasks]])

    ways: dict[str, Callable[[], Outcome]] = {
        "one run": lambda: attempt([["sh", "-c", mdrun(water, flags)]]),
        "by hand": by_hand,
        "batch": batch,
    }
    rounds = [{name: way() for name, way in ways.items()} for _ in range(repeats)]
    rates = {name: [sum(one[name].rates) for one in rounds] for name in ways}
    seconds = {name: [one[name].seconds for one in rounds] for name in ways}
    for name in ways:
        rate, hand, alone = (statistics.median(rates[key]) for key in (name, "by hand", "one run"))
        ratios = f"{rate / hand:.3f} x by hand, {rate / alone:.2f} x one run"
        yield f"{name}: {spread(rates[name])} ns/day, {ratios}; {spread(seconds[name], 2)} s in all"
    yield agreement([result for one in rounds for run in one.values() for result in run.results])


def solver(petsc: Path, launcher: Command) -> Iterator[str]:
    """What `tune --mpi` finds, and each number of ranks with and without MPS."""
    program = [petsc, *PETSC_ON_GPU, "-cells", 1024]
    flags = ["--mpi", "--launcher", shlex.join(map(str, launcher)), "--max-per-gpu", 8, "--trials", 6]
    flags += ["--svg", "none", "--json", "--metric", r"seconds=([\d.]+)", "--lower-is-better"]
    with own_runtime() as env:
        tuned = json.loads(output([GPUSEAT, "tune", *flags, "--", *program], env))
    for entry in tuned["settings"]:
        setting = " ".join(f"{key}={entry[key]}" for key in ["per_gpu", "mps", "share"])
        yield f"tune, {setting}: {entry['rejected'] or entry['value']}" + " best" * (entry == tuned["best"])
    results = []
    for ranks, mps in [(1, "off"), *((ranks, mps) for ranks in (2, 4, 8) for mps in ("on", "off"))]:
        outcome = seated([[*launcher, "-n", ranks, *RUN, "--mps", mps, "--", *program]])
        results += outcome.results
        yield f"{ranks} ranks, MPS {mps}: {1 / outcome.rates[0]:.3f} s"
    yield agreement(results)


def crowd() -> Iterator[str]:
    """As many ranks as MPS takes on CUDA 13.0, and more."""
    for flags in (["-n", "48"], ["-n", "52"], ["-n", "52", "--mps", "on"]):
        with own_runtime() as env:
            said = attempt([[*RUN, *flags, "--", sys.executable, WORKLOADS / "hold_context.py"]], env).said
        lines = said.splitlines()
        others = [line for line in lines if line not in ("opened", "failed")]
        yield f"{' '.join(flags)}: {lines.count('opened')} opened, {lines.count('failed')} failed; {others}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=Path.home() / ".cache/gpuseat-bench")
    parser.add_argument("--install", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", help="default: all")
    options = parser.parse_args()
    prefix = options.prefix.resolve()
    if options.install:
        install(prefix)
    os.environ["PATH"] += f":{prefix}/gromacs/bin"
    petsc = prefix / "petsc/bin/poisson_petsc"
    petsc_launcher = [petsc.with_name("mpirun"), *mpirun(0)[1:-2]]

    with contextlib.ExitStack() as stack:
        water = Path(stack.enter_context(tempfile.TemporaryDirectory()), "topol.tpr")

        def with_water() -> Path:
            if not water.exists():
                output(["env", "-C", water.parent, sys.executable, WORKLOADS / "water.py"])
            return water

        def gromacs(flags: str) -> Iterator[str]:
            return compare(
                Program(["sh", "-c", mdrun(with_water(), f"-maxh 0.0005 {flags}")]), options.repeats
            )

        def python(script: str, *arguments: object, launcher: Command = ()) -> Iterator[str]:
            return compare(
                Program([sys.executable, WORKLOADS / script, *arguments], launcher), options.repeats
            )

        solve = Program([petsc, *PETSC_ON_GPU, "-repeats", 2], [*petsc_launcher, "-n", 4])
        parts: dict[str, Callable[[], Iterator[str]]] = {
            "gromacs": lambda: gromacs(""),
            "gromacs-ntomp": lambda: gromacs("-ntmpi 1 -ntomp 2"),
            "gromacs-nt": lambda: gromacs("-nt 3"),
            "ensemble": lambda: ensemble(with_water(), options.repeats),
            "petsc": lambda: compare(solve, options.repeats),
            "solver": lambda: solver(petsc, petsc_launcher),
            "jax": lambda: python("heat_jax.py", free_port(), launcher=mpirun(4)),
            "lightning": lambda: python("train_lightning.py"),
            "accelerate": lambda: python("train_accelerate.py"),
            "cupy": lambda: python("heat_cupy.py"),
            "crowd": crowd,
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"no part is called {', '.join(unknown)}; there are {', '.join(parts)}")
        print(gpu_name())
        failures = []
        for name in options.parts or parts:
            try:
                for line in parts[name]():
                    print(f"{name}: {line}", flush=True)
            except RuntimeError as error:
                print(f"{name}: {error}", flush=True)
                failures.append(name)
    if failures:
        raise SystemExit(f"failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
