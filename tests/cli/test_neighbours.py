"""Launches that reserve nothing, side by side."""

import json
import os
import subprocess

import pytest
from reservations import gpus_of, queue, request
from sandbox import APP, GPUSEAT, MPICH, OPEN_MPI, as_rank, needs_two_cpus, reports, wait_until
from tasks import PROGRAM, results, write_tasks

SHOW = ["sh", "-c", "echo $GPUSEAT_SEAT_GPUS; exec sleep 600"]


@pytest.fixture(autouse=True)
def four_gpus(box):
    box.use_driver(4)


def gpus_in(output):
    return [rank["env"]["GPUSEAT_SEAT_GPUS"] for rank in reports(output)]


def test_eight_that_start_at_once_put_two_on_each_card(box):
    for round in range(int(os.environ.get("GPUSEAT_TEST_ROUNDS", 10))):
        started = [box.start([GPUSEAT, "run", "--gpus-per-rank=1", "--", *SHOW]) for _ in range(8)]
        assert sorted(map(gpus_of, started)) == list("00112233"), round
        for process in started:
            process.kill()
            process.communicate()


@needs_two_cpus
def test_they_spread_over_cores_too(box):
    box.use_driver(2)
    first, second = (box.start_app("--gpus-per-rank=1", "--cores-per-rank=1")[1] for _ in range(2))
    assert not set(first["cpus"]) & set(second["cpus"])


def test_reserved_cards_are_left_out_while_any_other_remains(box):
    request(box, 3, "--gpus=0,1,3")
    assert gpus_in(box.succeed("run", "--", *APP)) == ["2"]
    write_tasks(box, ["true"] * 8)
    assert {task["gpus"] for task in results(box)["tasks"]} == {"2"}
    box.succeed(
        "tune",
        "--budget=5s",
        "--writable=.",
        "--",
        "sh",
        "-c",
        f"sleep 0.05; echo $GPUSEAT_SEAT_GPUS >> {box.path}/seen",
    )
    assert set((box.path / "seen").read_text().split()) == {"2"}


def test_with_no_card_left_it_warns_and_runs(box):
    request(box, 4)
    write_tasks(box, ["true"])
    for command in (["run", "--", "true"], ["batch", "tasks"]):
        result = box.gpuseat(*command)
        assert (result.returncode, result.stderr.count("is reserved by request")) == (0, 1)


def test_time_slicing_is_named_mps_is_not_joined_unasked_and_the_remedies_work(box):
    box.use_driver(1)
    first, _ = box.start_app("--mps=on")
    result = box.gpuseat("run", "--", *APP)
    assert reports(result.stdout)[0]["server"] is None
    assert f"process {first.pid}" in result.stderr
    assert "--reserve 1/N" in result.stderr
    result = box.gpuseat("run", "--mps=on", "--", *APP)
    assert (reports(result.stdout)[0]["state"], result.stderr) == ("ACTIVE", "")


def test_a_launch_counts_until_it_ends_however_that_is(box):
    process, _ = box.start_app("--gpus-per-rank=1")
    assert [(one["pid"], one["gpus"][0]["index"]) for one in queue(box)["launches"]] == [(process.pid, 0)]
    assert gpus_in(box.succeed("run", "--gpus-per-rank=1", "--", *APP)) == ["1"]
    process.kill()
    process.wait()
    assert gpus_in(box.succeed("run", "--gpus-per-rank=1", "--", *APP)) == ["0"]
    assert queue(box)["launches"] == []
    assert not list((box.path / "reserve").iterdir())


@pytest.mark.parametrize("reserved_first", [True, False])
def test_ranks_agree_though_a_reservation_comes_or_goes_between_them(box, reserved_first):
    holder = request(box, 2, "--gpus=0,1") if reserved_first else None
    first = box.start_app(env=as_rank(1, 2))[1]
    if holder:
        holder.kill()
        assert wait_until(lambda: not queue(box)["holders"])
    else:
        request(box, 2, "--gpus=0,1")
    second = box.start_app(env=as_rank(0, 2))[1]
    seen = [rank["env"]["GPUSEAT_SEAT_GPUS"] for rank in (second, first)]
    assert seen == (["2", "3"] if reserved_first else ["0,1", "2,3"])


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH], ids=" ".join)
def test_two_mpi_jobs_take_different_cards(box, launcher):
    command = [*launcher, "-n", 2, GPUSEAT, "run", "--gpus-per-rank=1", "--", *SHOW]
    jobs = [box.start(command) for _ in range(2)]
    assert sorted(gpus_of(job) for job in jobs * 2) == list("0123")


def test_a_described_node_has_no_neighbours(box):
    before = box.plan("-n2")
    request(box, 3)
    assert box.plan("-n2") == before


def test_a_ledger_that_cannot_be_used_stops_no_plain_launch(box):
    result = box.gpuseat("run", "--reserve-dir=node.xml", "--", *APP)
    assert (result.stderr, gpus_in(result.stdout)) == ("", ["0,1,2,3"])


def test_two_batches_divide_the_node_and_the_last_takes_it_all(box):
    def start(name):
        box.write(name, f"echo $GPUSEAT_SEAT_GPUS >> {name}.seen; test -e {name}.end || sleep 0.1\n" * 1000)
        return box.start([GPUSEAT, "batch", "--per-gpu=1", name], stderr=subprocess.DEVNULL)

    def recent(name):
        seen = box.path / f"{name}.seen"
        return set(seen.read_text().split()[-8:]) if seen.exists() else set()

    first, second = start("a"), start("b")
    assert wait_until(lambda: len(recent("a")) == len(recent("b")) == 2 and not recent("a") & recent("b"))
    first.kill()
    assert wait_until(lambda: len(recent("b")) == 4)
    second.terminate()
    box.assert_clean()


def test_one_full_card_does_not_take_the_others_out_of_a_batch(box):
    box.set_load("memory=16000")
    write_tasks(box, [f"{PROGRAM} sleep=0.2"] * 6)
    for flags in ([], ["--task-mem=4G"]):
        result = box.gpuseat("batch", "--fresh", "--json", "--per-gpu=1", *flags, "tasks")
        assert {task["gpus"] for task in json.loads(result.stdout)["tasks"]} == {"1", "2", "3"}
        assert "GPU 0 has less than" in result.stderr
