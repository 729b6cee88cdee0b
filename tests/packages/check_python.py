"""The wheel that scripts/package.sh made, and pip's build from a git URL; see scripts/test-packages.sh."""

import os
import re
import shutil

import pytest
from installation import check_main_job, check_python, succeed
from sandbox import APP, ROOT, reports

PORTABLE = ROOT / "build-portable"
TOOLS = PORTABLE / "python/bin"


@pytest.fixture
def wheel():
    (found,) = PORTABLE.glob("*-py3-none-manylinux_2_28_*.whl")
    return found


def install(box, wheel):
    succeed(box, TOOLS / "python", "-m", "venv", "fresh")
    succeed(box, "fresh/bin/pip", "install", "--no-index", wheel)
    return box.path / "fresh"


def check_both(box, prefix):
    check_main_job(box, prefix)
    assert len(reports(succeed(box, "gpuseat", "run", "-n", 2, "--", *APP))) == 2
    check_python(box, prefix / "bin/python")


def test_the_wheel(box, wheel):
    prefix = install(box, wheel)
    check_both(box, prefix)
    for file in ("bin/gpuseat", "libexec/libgpuseat.so.1", "libexec/gpuseat/libgpuseat-driver.so"):
        assert not re.search(r"hwloc|stdc\+\+|curses|tinfo", succeed(box, "ldd", prefix / file))
    box.write("typed.py", "import gpuseat\nreveal_type(gpuseat.plan().seats[0].cpus)")
    typed = ["--python-executable", prefix / "bin/python", "--strict", "typed.py"]
    assert "builtins.int" in succeed(box, "/usr/bin/python3", "-m", "mypy", *typed)
    succeed(box, "fresh/bin/pip", "uninstall", "--yes", "gpuseat")
    assert not [path for path in prefix.rglob("*gpuseat*") if path.is_file()]


def test_the_wheel_in_a_plain_directory(box, wheel):
    succeed(box, TOOLS / "pip", "install", "--no-index", "--target", "site", wheel)
    check_python(box, "/usr/bin/python3", {"PYTHONPATH": "site"})


def test_a_notebook(box, wheel):
    succeed(box, TOOLS / "pip", "install", "--no-index", "--target", "site", wheel)
    box.use_driver(2)
    (kernel,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    box.write(".local/share/jupyter/kernels/gpu/kernel.json", kernel)
    shutil.copy(ROOT / "tests/packages/notebook.py", box.path)
    said = succeed(
        box, TOOLS / "python", "notebook.py", env={"PYTHONPATH": "site", "PATH": f"{TOOLS}:{box.env['PATH']}"}
    )
    assert said.splitlines() == [
        "holders: 1",
        "waits for 2 GPUs",
        "KeyboardInterrupt",
        "{'0'}",
        "CudaStartedError",
        "10 GiB",
        "holders: 0",
    ]
    box.assert_clean()


def test_pip_builds_from_a_git_url(box):
    """Without build isolation, which would fetch the back end."""
    succeed(box, TOOLS / "python", "-m", "venv", "fresh")
    (back_end,) = PORTABLE.glob("python/lib/python3.??/site-packages")
    tools = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(back_end),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()),
    }
    succeed(
        box, "fresh/bin/pip", "install", "--no-index", "--no-build-isolation", f"git+file://{ROOT}", env=tools
    )
    check_both(box, box.path / "fresh")
    assert f"{box.path}/fresh/" in re.search(r"libhwloc.*", succeed(box, "ldd", "fresh/bin/gpuseat"))[0]
