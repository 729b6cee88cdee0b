"""A batch that is given no number of tasks, and `tune` on a run that never ends."""

import json
import re

import pytest
import tomllib
from busy_card import awake, on_the_card, use_busy_card
from sandbox import GPUSEAT, needs_two_cpus, wait_until, with_time_enough
from tasks import PROGRAM, logs, results, write_tasks

pytestmark = needs_two_cpus
PEAK_AT_3 = "1:10,2:19,3:27,4:12"


def status(box):
    return " ".join(box.succeed("batch", "--status", "tasks").split())


@pytest.mark.parametrize(("counter", "name"), [(12, "FP32"), (13, "FP16"), (10, "memory")])
def test_it_climbs_past_the_cores_before_any_task_ends_and_freezes_none(box, counter, name):
    write_tasks(
        box, ['echo "$GPUSEAT_SEAT_SYNC"; ' + use_busy_card(box, "1:10,2:19,3:27,5:12", counter)] * 12
    )
    batch = box.start([GPUSEAT, "batch", "--json", "--save=found", "tasks"])
    assert wait_until(
        lambda: re.search(rf"By the GPU's {name} counter, .* \d+% with 2, \d+% with 5", status(box))
    )
    assert awake(box) == list(range(1, 6))
    box.release()
    stdout, stderr = batch.communicate()
    assert (batch.returncode, logs(box, json.loads(stdout))) == (0, ["auto\n"] * 12)
    assert "GPU 0 does best with 3 tasks at once" in stderr
    profile = tomllib.loads((box.path / ".config/gpuseat/profiles/found.toml").read_text())
    assert profile["per-gpu"] == 3
    assert "with 3 slots" in box.gpuseat("batch", "--fresh", "--profile=found", "tasks").stderr
    box.assert_clean()


@pytest.mark.parametrize("hindrance", ["outsider", "profiler", "number", "connecting"])
def test_the_counters_are_left_alone(box, hindrance):
    outsider = f"process={box.start_sleeper().pid}:100" if hindrance == "outsider" else ""
    task = use_busy_card(box, "1:30,2:10", more="connecting=1" if hindrance == "connecting" else outsider)
    profiler = "false && ncu ./app; " * (hindrance == "profiler")
    write_tasks(box, [f"{profiler}setsid -f sh -c 'sleep 4; touch go'; {task}"] * 4)
    result = box.gpuseat("batch", "--save=p", *["--per-gpu=2"] * (hindrance == "number"), "tasks")
    assert result.returncode == 0 and "does best" not in result.stderr
    assert "no profile is saved" in result.stderr


@pytest.mark.parametrize("flag", ["--sync=spin", "--cores-per-rank=1", "--task-mem=6G"])
def test_it_keeps_to_its_limits(box, flag):
    write_tasks(box, [use_busy_card(box, "1:10,2:20,4:40")] * 12)
    box.start([GPUSEAT, "batch", flag, "tasks"])
    reason = "No more fit in the GPU's memory" if "mem" in flag else "too few cores for more"
    assert wait_until(lambda: reason in status(box)), status(box)
    assert sorted(on_the_card(box)) == [1, 2]


def test_openmm_counts_as_two_clients(box):
    write_tasks(box, [use_busy_card(box, "1:10,2:20,4:40,8:80,16:99")] * 16)
    box.start([GPUSEAT, "batch", "--program=openmm", "--connections=8", "tasks"])
    assert wait_until(lambda: "MPS takes no more" in status(box)), status(box)
    assert len(on_the_card(box)) == 6


@pytest.mark.parametrize(("count", "sync"), [("1", "auto"), ("1/2", "")])
def test_a_part_of_a_card_leaves_the_servers_clients_to_the_other_parts(box, count, sync):
    box.use_driver(1)
    write_tasks(box, ['echo "$GPUSEAT_SEAT_SYNC"'] * 6)
    assert set(logs(box, results(box, "--reserve", count, "--cpus=0-1"))) == {f"{sync}\n"}


@pytest.mark.parametrize("flags", [[], ["--share=auto"]])
def test_a_share_is_given_only_when_asked_and_advised_otherwise(box, flags):
    task = use_busy_card(box, "1:5,2:10,4:20,8:40,16:10")
    write_tasks(box, [f'echo "$CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"; {task}'] * 9)
    batch = box.start([GPUSEAT, "batch", "--json", *flags, "tasks"])
    assert wait_until(lambda: "does best with 8 tasks" in status(box)), status(box)
    assert ("--share auto would probably" in status(box)) == (not flags)
    box.release()
    assert set(logs(box, json.loads(batch.communicate()[0]))[:8]) == {"25\n" if flags else "\n"}


@pytest.mark.parametrize(
    ("env", "expected"), [({}, {"", "1"}), ({"CUDA_DEVICE_MAX_CONNECTIONS": "2"}, {"2"})]
)
def test_short_tasks_get_one_connection_unless_the_user_has_chosen(box, env, expected):
    use_busy_card(box, "1:0")
    echo = 'echo "$CUDA_DEVICE_MAX_CONNECTIONS"; [ "$CUDA_DEVICE_MAX_CONNECTIONS" ]'

    # A stall during the trial hides the gain, and then the default rightly stays.
    def ends_with_the_faster(scale):
        write_tasks(box, [f"{echo} || sleep {min(0.5 * scale, 2)}"] * 80)  # from 3 s on, none is short
        seen = [text.strip() for text in logs(box, results(box, "--fresh", env=env))]
        assert set(seen) <= expected
        return set(seen) == expected and seen[-1] == max(expected)

    with_time_enough(ends_with_the_faster)


def test_one_core_starts_with_mps_so_that_more_tasks_can_follow(box):
    write_tasks(box, [PROGRAM] * 3)
    assert all('"state":"ACTIVE"' in text for text in logs(box, results(box, "--cpus=0")))


def test_tune_sweeps_a_run_that_never_ends_and_stops_it(box):
    task = use_busy_card(box, PEAK_AT_3, more="curve25=1:5,2:10,4:20,6:30,8:24 curve13=1:1")
    found = json.loads(
        box.succeed("tune", "--json", "--max-per-gpu=8", "--writable=busy", "--", "bash", "-c", task)
    )
    assert (found["unit"], found["best"]["gain"]) == ("FP32 %", pytest.approx(3, rel=0.1))
    assert re.fullmatch("gpuseat batch --per-gpu 6 .*--share 25 --sync spin TASKS", found["use"])
    tried = {(one["per_gpu"], one["share"]) for one in found["settings"]}
    assert {(1, None), (3, None), (8, 13)} <= tried
    assert len(list((box.path / "busy").iterdir())) == 1 + 3 * 8 + 6, (
        "copies start anew only for a share or sync"
    )
    box.assert_clean()
