"""The solver example, as far as it runs without a GPU."""

import re

import pytest
from sandbox import BUILD, GPUSEAT, OPEN_MPI

POISSON = BUILD / "bin/poisson"
pytestmark = pytest.mark.skipif(not POISSON.exists(), reason="needs nvcc")


def solve(box, ranks, *options):
    seated = [GPUSEAT, "run", "--gpus-per-rank=0", "--"]
    return box.call([*OPEN_MPI, "-n", ranks, *seated, POISSON, "--cells", 32, *options])


def test_any_number_of_ranks_finds_the_known_solution_in_as_many_steps(box):
    said = [solve(box, ranks, "--solver", "cpu").stdout for ranks in (1, 3)]
    assert all("check=ok" in text for text in said)
    assert [re.search(r"ranks=(\d+)", text)[1] for text in said] == ["1", "3"]
    alone, together = (int(re.search(r"iterations=(\d+)", text)[1]) for text in said)
    assert abs(alone - together) <= 1


def test_ranks_without_a_gpu_are_counted(box):
    del box.env["LD_LIBRARY_PATH"]
    result = solve(box, 2, "--solver", "gpu")
    assert result.returncode != 0
    assert "2 of 2 ranks have no GPU" in result.stderr
