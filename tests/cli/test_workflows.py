"""The manual's recipes for workflow managers, with the real ones."""

import os
import re
import shlex

import pytest
from reservations import without_notes_of_turn
from sandbox import APP, ROOT, reports
from tasks import meeting, most_at_once

PAGE = (ROOT / "docs/queue.md").read_text()


@pytest.mark.parametrize("manager", ["parallel", "snakemake"])
def test_eight_programs_share_one_server(box, manager):
    box.use_driver(1)
    box.write("app", f"#!/bin/sh\n{shlex.join(APP)}\n{meeting(8)}\n")
    (box.path / "app").chmod(0o755)
    box.write("Snakefile", re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    result = box.call(["sh", "-c", re.search(rf"^{manager} .*", PAGE, re.MULTILINE)[0]])
    assert (result.returncode, "gpuseat: " in without_notes_of_turn(result.stderr)) == (0, False), (
        result.stderr
    )
    clients = reports(result.stdout + "".join(path.read_text() for path in box.path.glob("results/*")))
    assert [(client["server"], client["state"]) for client in clients] == [
        (clients[0]["server"], "ACTIVE")
    ] * 8
    assert most_at_once(box) == 8
    box.assert_clean()


OPTIMISERS = os.environ.get("GPUSEAT_TEST_OPTIMISERS")
needs_optimisers = pytest.mark.skipif(not OPTIMISERS, reason="GPUSEAT_TEST_OPTIMISERS names no environment")


@needs_optimisers
def test_optuna_finds_the_least_loss_that_its_tasks_report(box):
    box.write(
        "study.py", re.search(r"```python\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.DOTALL)[1]
    )
    box.write("train", '#!/bin/sh\necho "$2" > "$4"\n')
    (box.path / "train").chmod(0o755)
    best = box.succeed("batch", "study.py", env={"PATH": f"{OPTIMISERS}/bin:{box.env['PATH']}"})
    losses = [float(path.read_text()) for path in box.path.glob("loss-*")]
    assert (len(losses), best) == (16, f"{ {'rate': min(losses)} }\n")


@needs_optimisers
def test_hydra_runs_get_their_overrides_and_a_directory_each(box):
    box.write("config.yaml", "rate: 1\nmodel: none\n")
    box.write("train.py", "import hydra\nhydra.main('.', 'config', None)(lambda config: None)()\n")
    line = re.search(r"^gpuseat batch .*hydra.*", (ROOT / "docs/programs.md").read_text(), re.MULTILINE)[0]
    result = box.call(["sh", "-c", line], {"PATH": f"{OPTIMISERS}/bin:{box.env['PATH']}"})
    assert result.returncode == 0, result.stderr
    assert {path.read_text() for path in box.path.glob("runs/*/.hydra/config.yaml")} == {
        f"rate: {rate}\nmodel: {model}\n" for rate in (0.1, 0.01) for model in ("small", "large")
    }
