"""The manual's commands that need Slurm, on a real one."""

import pytest
from manual import PAGES, examples, furnish

EXAMPLES = [example for page in PAGES for example in examples(page) if "srun " in example]


@pytest.mark.clusters("slurm")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split("gpuseat ")[1].strip())
def test_it_runs_as_a_job(login, example):
    furnish(login.box)
    is_script = example.startswith("#!")
    script = login.box.write("job.sh", example if is_script else f"#!/bin/sh\n{example}")
    request = [] if is_script else ["--nodes=2", "--gres=gpu:1"]
    login.call("sbatch", "--wait", *request, script)
    assert "seconds=1.5" in login.drain() + login.read("*.gpuseat/logs/*")
