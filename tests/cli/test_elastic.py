"""Batches that take cards as they come free, give them back, or run in the background."""

import json

import pytest
from reservations import entry_of, gpus_of, request
from sandbox import GPUSEAT, assert_refused, read_until, wait_until
from tasks import PROGRAM, results, write_tasks

# It names its card, and ends when told to.
TASK = "touch on-$GPUSEAT_SEAT_GPUS; until [ -e go -o -e go-$GPUSEAT_TASK_ID ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def three_gpus(box):
    box.use_driver(3)


def start(box, *flags, file="tasks"):
    return box.start([GPUSEAT, "batch", "--json", *flags, file])


def used(box):
    return sorted(int(path.name[3:]) for path in box.path.glob("on-*"))


def held(box, batch):
    return sorted(gpu["index"] for gpu in (entry_of(box, batch) or {}).get("gpus", []))


def finish(box, batch):
    box.release()
    stdout, stderr = batch.communicate()
    assert batch.returncode == 0, stderr
    return json.loads(stdout)["tasks"]


@pytest.mark.parametrize(
    "flags", [["--reserve=any", "--per-gpu=1"], ["--reserve=1-3", "--cpus=0"], []], ids=str
)
def test_it_starts_on_what_is_free_and_takes_cards_as_they_come(box, flags):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", "[reserve]\ndefault = 1\n")
    other = request(box, "2", "--gpus=0,2")
    write_tasks(box, [TASK] * 60)
    batch = start(box, *flags)
    assert wait_until(lambda: used(box)) and used(box) == held(box, batch) == [1]
    other.kill()
    assert wait_until(lambda: used(box) == held(box, batch) == [0, 1, 2])
    finish(box, batch)
    box.assert_clean()


def test_it_gives_back_the_card_that_is_wanted_once_its_task_has_ended_and_takes_it_again(box):
    write_tasks(box, [TASK] * 9)
    batch = start(box, "--reserve=any", "--per-gpu=1")
    assert wait_until(lambda: used(box) == [0, 1, 2])
    urgent = request(box, "1", "--priority=1", "--gpus=1")
    assert "now go to GPU 0,2" in read_until(batch.stderr, "now go to")
    assert held(box, batch) == [0, 1, 2]
    for path in box.path.glob("on-*"):
        path.unlink()
    for task in (1, 2, 3):
        box.write(f"go-{task}", "")
    assert gpus_of(urgent) == "1"
    assert wait_until(lambda: used(box) == held(box, batch) == [0, 2])
    urgent.kill()
    assert wait_until(lambda: used(box) == [0, 1, 2])
    assert {task["attempts"] for task in finish(box, batch)} == {1}


def test_it_uses_a_card_again_for_which_nobody_waits_any_more(box):
    write_tasks(box, [TASK] * 9)
    batch = start(box, "--reserve=any", "--per-gpu=1")
    assert wait_until(lambda: used(box) == [0, 1, 2])
    urgent = request(box, "2", "--priority=1")
    read_until(batch.stderr, "now go to")
    urgent.kill()
    assert "now go to GPU 0-2" in read_until(batch.stderr, "now go to").replace("0,1,2", "0-2")
    finish(box, batch)


def test_a_range_waits_for_as_many_cards_as_the_largest_task_needs(box):
    other = request(box, "2")
    write_tasks(box, ["true", "echo $GPUSEAT_SEAT_GPUS > seen #gpuseat gpus=2"])
    batch = start(box, "--reserve=any")
    assert "waits for" in batch.stderr.readline()
    other.kill()
    finish(box, batch)
    assert (box.path / "seen").read_text().count(",") == 1


def test_a_script_sees_only_the_card_that_the_batch_keeps(box):
    box.write("sweep.sh", f"#!/bin/bash\necho $CUDA_VISIBLE_DEVICES > seen\ngpuseat add -- sh -c '{TASK}'\n")
    finish(box, start(box, "--reserve=any", file="sweep.sh"))
    assert "," not in (box.path / "seen").read_text()


def test_a_range_of_sets_is_refused(box):
    write_tasks(box, ["true"])
    assert_refused(box.gpuseat("batch", "--reserve=any", "--gpus-per-rank=2", "tasks"), "fixed number")


def test_in_the_background_it_gives_way_and_then_runs_only_what_is_not_done(box):
    write_tasks(box, ["echo once >> first", *[f"touch on-$GPUSEAT_TASK_ID; {PROGRAM} until=go"] * 2])
    batch = start(box, "--background", "--gpus=0", "--per-gpu=2", "--fresh")
    assert wait_until(lambda: used(box) == [2, 3] and len(box.events("client")) == 2)
    other = request(box, "1", "--gpus=0")
    assert gpus_of(other) == "0"
    other.kill()
    assert [(task["state"], task["attempts"]) for task in finish(box, batch)] == [
        ("done", n) for n in (1, 2, 2)
    ]
    assert (box.path / "first").read_text() == "once\n"
    box.assert_clean()


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_batch_that_leaves_the_jobs_other_nodes_idle_says_so(box, nodes):
    write_tasks(box, ["true"] * 3)
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": str(nodes), "SLURM_JOB_GPUS": "0,1,2"}
    assert box.gpuseat("batch", "tasks", env=job).stderr.count("the job has 2 nodes") == nodes - 1
    assert len(results(box, env=job)["tasks"]) == 3
