"""--sync: how a program waits for its GPU."""

import shutil
import subprocess

import pytest
from sandbox import CPUS, FAKES, GPUSEAT, ROOT, unless_sanitized

WAITER = ["/usr/bin/python3", "-SI", str(ROOT / "tests/fakes/waiter.py")]
ONE_CORE = f"--cpus={CPUS[0]}"


def waits(box, *flags, program=(), **options):
    box.use_driver(1)
    return set(box.succeed("run", ONE_CORE, *flags, "--", *WAITER, *program, **options).split())


@unless_sanitized
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--mps=on", "unchosen"),
        ("-n2", "yield"),
        ("-n2 --mps=off", "unchosen"),
        ("-n2 --sync=spin", "unchosen"),
        ("--sync=yield", "yield"),
        ("--sync=BLOCK", "block"),
    ],
)
def test_clients_yield_where_they_outnumber_cores(box, flags, expected):
    assert waits(box, *flags.split()) == {expected}


@unless_sanitized
def test_a_programs_own_choice_stands(box):
    assert waits(box, "--sync=yield", program=["primary=4"]) == {"block"}
    assert waits(box, "--sync=yield", program=["own=1"]) == {"spin"}
    assert waits(box, "--sync=yield", program=["own=0"]) == {"yield"}


def with_library(box, name):
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", box.path / name], check=True)
    return ["env", f"LD_PRELOAD=./{name}", *WAITER]


@unless_sanitized
def test_openmms_spinning_is_only_a_default(box):
    box.use_driver(1)
    program = with_library(box, "libOpenMM.so.8")
    assert box.succeed("run", "--sync=yield", "--", *program, "own=9") == "yield\n"
    assert box.succeed("run", "--sync=yield", "--", *program, "own=12") == "block\n"


@unless_sanitized
def test_auto_leaves_programs_that_are_bound_by_their_cores(box):
    box.use_driver(1)
    program = with_library(box, "libtorch_cuda.so")
    assert set(box.succeed("run", ONE_CORE, "-n2", "--", *program).split()) == {"unchosen"}
    assert box.succeed("run", "--sync=yield", "--", *program) == "yield\n"


@unless_sanitized
def test_a_script_that_sets_the_loaders_path_anew_still_yields(box):
    box.use_driver(1)
    program = ["env", f"LD_LIBRARY_PATH={FAKES}", *WAITER]
    assert box.succeed("run", "--sync=yield", "--", *program) == "yield\n"


@unless_sanitized
def test_an_inner_seat_can_go_back_to_spinning(box):
    box.use_driver(1)
    inner = [GPUSEAT, "run", "--sync=spin", "--", *WAITER]
    assert box.succeed("run", "--sync=yield", "--", *inner) == "unchosen\n"


@pytest.mark.parametrize(
    ("starter", "env", "cause"),
    [
        ("env", {"CUDA_INJECTION64_PATH": "/opt/profiler.so"}, "CUDA_INJECTION64_PATH is yours"),
        ("nsys", {}, "under a profiler"),
        ("apptainer", {}, "in a container"),
    ],
)
def test_profilers_and_containers_are_left_alone(box, starter, env, cause):
    box.write(starter, '#!/bin/sh\necho "$CUDA_INJECTION64_PATH$LD_LIBRARY_PATH"\n')
    (box.path / starter).chmod(0o755)
    own = env.get("CUDA_INJECTION64_PATH", "") + f"{FAKES}\n"
    quiet = box.gpuseat("run", ONE_CORE, "-n2", "--", f"./{starter}", env=env)
    assert quiet.stdout == own * 2 and "sync" not in quiet.stderr
    asked = box.gpuseat("run", "--sync=yield", "--", f"./{starter}", env=env)
    assert (asked.returncode, asked.stdout) == (0, own) and cause in asked.stderr


def test_an_installation_without_the_library_says_so_when_asked(box):
    (box.path / "bin").mkdir()
    result = box.call([shutil.copy(GPUSEAT, box.path / "bin"), "run", "--sync=block", "--", "true"])
    assert result.returncode == 0 and "libgpuseat-driver.so is missing" in result.stderr
