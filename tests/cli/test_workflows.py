"""The manual's recipes for workflow managers, with the real ones."""

import re
import shlex

import pytest
from reservations import without_notes_of_turn
from sandbox import APP, ROOT, reports
from tasks import meeting, most_at_once

PAGE = (ROOT / "docs/side-by-side.md").read_text()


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
