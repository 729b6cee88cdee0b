import re
import shutil
import subprocess

import make_node
import pytest
from sandbox import BUILD, FAKES, MPICH, OPEN_MPI, ROOT, needs_two_cpus, unless_sanitized

CASES = re.findall(r"TEST\(Library, (\w+)\)", (ROOT / "tests/library/calls.cpp").read_text())
PYTHON_EXAMPLE = ["/usr/bin/python3", ROOT / "examples/library/seat_threads.py"]
pytestmark = needs_two_cpus


@pytest.fixture(autouse=True)
def two_gpus(box):
    box.use_two_sockets()


def output(box, *command, env=None, quiet=True):
    result = box.call(command, env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not (quiet and result.stderr)
    return result.stdout


@pytest.mark.parametrize("case", CASES)
def test_calls(box, case):
    said = output(box, BUILD / "tests/library_calls", f"--gtest_filter=Library.{case}", "--gtest_brief=1")
    assert "[  PASSED  ] 1 test" in said
    assert "gpuseat" not in said
    box.assert_clean()


@unless_sanitized
def test_it_exports_only_its_own_names_and_needs_only_libc():
    library = BUILD / "lib/libgpuseat.so.1"
    names = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True).split()
    declared = re.findall(r"(gpuseat_\w+)\((?!\))", (ROOT / "include/gpuseat/gpuseat.h").read_text())
    assert {name.split("@")[0] for name in names} == {*declared, "GPUSEAT_1"}
    assert not re.search(r"stdc\+\+|hwloc", subprocess.check_output(["ldd", library], text=True))


def test_the_headers_suit_old_compilers(box):
    for compiler, standard, header in [("gcc", "c89", "gpuseat.h"), ("g++", "c++11", "gpuseat.hpp")]:
        source = box.write("use.c", f"#include <gpuseat/{header}>\n")
        flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-fsyntax-only"]
        assert output(box, compiler, *flags, f"-I{ROOT}/include", source) == ""


def test_the_threads_example(box):
    assert output(box, BUILD / "bin/seat_threads").splitlines() == [
        f"thread={i} cpus={i} device={i} uuid={make_node.gpu_uuid(i)}" for i in (0, 1)
    ]


@unless_sanitized
def test_the_python_example(box):
    said = output(box, *PYTHON_EXAMPLE, env={"LD_LIBRARY_PATH": f"{FAKES}:{BUILD}/lib"})
    assert said.splitlines() == [
        f"thread={i} cpu={i} device={i} uuid={make_node.gpu_uuid(i)}" for i in (0, 1)
    ]


@unless_sanitized
def test_a_library_without_its_program_says_so(box):
    shutil.copy(BUILD / "lib/libgpuseat.so.1", box.path)
    assert "beside bin/gpuseat" in box.call(PYTHON_EXAMPLE, {"LD_LIBRARY_PATH": "."}).stderr


@unless_sanitized
def test_the_mpi_example(box):
    lines = sorted(
        output(
            box, *OPEN_MPI, "-n", 2, BUILD / "bin/seat_mpi", env={"GPUSEAT_GPUS": "1"}, quiet=False
        ).splitlines()
    )
    assert [line.split()[1::2] for line in lines] == [["gpus=1", "mps=1"]] * 2
    assert {line.split()[2] for line in lines} == {"cpus=0", "cpus=1"}
    assert len(box.events("daemon")) == 1
    box.assert_clean()


@unless_sanitized
def test_the_manuals_example(box):
    manual = (ROOT / "docs/library.md").read_text()
    source, printed = re.findall(r"```(?:c|text)\n(.*?)```", manual, re.DOTALL)
    linking = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgpuseat"]
    output(box, "cc", box.write("app.c", source), *linking, "-o", "app")
    assert sorted(output(box, *MPICH, "-n", 2, "./app").splitlines()) == printed.splitlines()


def test_the_fortran_example(box):
    assert output(box, BUILD / "bin/seat_fortran", 1, 2) == "rank=1 gpus=1\n"
    assert "`local_rank` is 2" in box.call([BUILD / "bin/seat_fortran", 2, 2]).stderr
