"""Batches on a file system that has no locks."""

import json
import os
import subprocess

import pytest
from sandbox import GPUSEAT, ROOT, assert_refused, unless_sanitized, wait_until
from tasks import logs, results, write_tasks

WAITS = "touch began; until [ -e go ]; do sleep 0.05; done"
LINK = "tasks.gpuseat/locks-on-node"


@pytest.fixture
def no_locks(box):
    subprocess.run(
        ["cc", "-shared", "-fPIC", ROOT / "tests/fakes/no_locks.c", "-o", box.path / "no.so"], check=True
    )
    box.env["LD_PRELOAD"] = str(box.path / "no.so")


def running_batch(box):
    write_tasks(box, [WAITS, "echo second"])
    batch = box.start([GPUSEAT, "batch", "--slots=1", "--json", "tasks"])
    assert wait_until((box.path / "began").exists)
    return batch


@unless_sanitized
def test_without_locks_one_node_runs_feeds_and_guards_a_batch_and_leaves_nothing(box, no_locks):
    batch = running_batch(box)
    on_node = os.readlink(box.path / LINK)
    assert box.succeed("batch", "--count=running", "tasks") == "1\n"
    assert_refused(box.gpuseat("batch", "tasks"), "another batch is using")
    box.gpuseat("add", "--journal=tasks.gpuseat", "--", "echo", "third")
    box.release()
    assert logs(box, json.loads(batch.communicate()[0])) == ["", "second\n", "third\n"]
    assert not os.path.lexists(box.path / LINK) and not os.path.exists(on_node)


@unless_sanitized
def test_without_locks_a_killed_batch_resumes_on_its_node_and_on_another_only_when_told(box, no_locks):
    batch = running_batch(box)
    batch.kill()
    box.release()
    batch.communicate()
    on_node = os.readlink(box.path / LINK)
    os.rename(on_node, on_node + "-unseen")
    assert_refused(box.gpuseat("batch", "tasks"), f"remove '{LINK}' if no batch runs there")
    os.rename(on_node + "-unseen", on_node)
    assert [task["state"] for task in results(box)["tasks"]] == ["done", "done"]
    assert not os.path.exists(on_node)


@unless_sanitized
def test_without_locks_several_nodes_are_refused(box, no_locks):
    write_tasks(box, ["touch ran"])
    assert_refused(box.gpuseat("batch", "--join", "tasks"), "without locks")
    assert not (box.path / "ran").exists() and not os.path.lexists(box.path / LINK)
