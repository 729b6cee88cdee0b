"""A batch that is given no number of tasks, and `tune` on a run that never ends."""

import json
import re
from itertools import accumulate

import make_node
import pytest
import tomllib
from sandbox import CPUS, CUDA_APP, GPUSEAT, cards, is_stopped, needs_two_cpus, wait_until, with_time_enough
from tasks import PROGRAM, logs, results, write_tasks

pytestmark = needs_two_cpus
PEAK_AT_3 = "1:1000,2:1900,3:2700,4:1200,8:600"
RISING = "1:500,16:8000"
WORK = f"{CUDA_APP} launch-until=go"


def use_card(box, curve=None):
    """One card, which takes so many launches a second from so many processes, and two cores."""
    box.use_node(make_node.Node(1, 1, min(CPUS[-1] + 1, 2), 1, make_node.on(make_node.H100, [0])))
    (box.path / "cards").mkdir()
    box.env |= (
        cards(1)
        | {"FAKE_CUDA_CARDS": str(box.path / "cards")}
        | ({"FAKE_CUDA_CURVE": curve} if curve else {})
    )


def status(box):
    return " ".join(box.succeed("batch", "--status", "tasks").split())


def on_the_card(box):
    return [pid for pid, name in box.processes().items() if name == "cuda-app"]


def test_it_climbs_past_the_cores_before_any_task_ends_and_freezes_none(box):
    use_card(box, PEAK_AT_3)
    write_tasks(box, [f'echo "$GPUSEAT_SEAT_SYNC"; {WORK}'] * 12)
    batch = box.start([GPUSEAT, "batch", "--json", "--save=found", "tasks"])
    found = r"best with 3 tasks at once. By their kernel launches, .* \d+% with 2, \d+% with 4"
    assert wait_until(lambda: re.search(found, status(box))), status(box)
    assert len(on_the_card(box)) > 3 and not any(map(is_stopped, on_the_card(box)))
    box.release()
    stdout, stderr = batch.communicate()
    assert (batch.returncode, logs(box, json.loads(stdout))) == (0, ["auto\n"] * 12)
    assert "GPU 0 does best with 3 tasks at once" in stderr
    profile = tomllib.loads((box.path / ".config/gpuseat/profiles/found.toml").read_text())
    assert profile["per-gpu"] == 3
    assert "up to 3 at once" in box.gpuseat("batch", "--fresh", "--profile=found", "tasks").stderr
    box.assert_clean()


@pytest.mark.parametrize("flag", ["--per-gpu=2", "--interpose=off"])
def test_nothing_is_held_with_a_fixed_number_or_without_the_library(box, flag):
    use_card(box, "1:3000,2:1000")
    write_tasks(box, [f"{CUDA_APP} work=1.5"] * 4)
    result = box.gpuseat("batch", "--save=p", flag, "tasks")
    assert result.returncode == 0 and "does best" not in result.stderr
    assert "no profile is saved" in result.stderr


@pytest.mark.parametrize(
    ("flags", "has_spares"),
    [
        (["--per-gpu=2"], True),
        (["--per-gpu=2", "--task-mem=6G"], False),
        (["--per-gpu=2", "--mps=off"], False),
        (["--per-gpu=1"], False),
        (["--slots=2"], False),
    ],
)
def test_spare_tasks_start_up_beside_a_fixed_number_unless_that_could_harm(box, flags, has_spares):
    use_card(box)
    write_tasks(box, [f"{CUDA_APP} sleep=0.2 launch=9"] * 8)
    said = box.gpuseat("batch", *flags, "tasks").stderr
    assert (int(re.search(r"(\d+) at once", said + " 1 at once")[1]) > 2) == has_spares, said


@pytest.mark.parametrize("flag", ["--sync=spin", "--cores-per-rank=1", "--task-mem=6G"])
def test_it_keeps_to_its_limits(box, flag):
    use_card(box, RISING)
    write_tasks(box, [WORK] * 12)
    box.start([GPUSEAT, "batch", flag, "tasks"])
    reason = "No more fit in the GPU's memory" if "mem" in flag else "too few cores for more"
    assert wait_until(lambda: reason in status(box)), status(box)
    assert len(on_the_card(box)) == 2


def test_tasks_that_start_together_open_the_card_a_few_at_a_time(box):
    use_card(box)
    # They come in order, since an older task does not wait for younger ones.
    come = "until [ -e $(($GPUSEAT_TASK_ID - 1)).came ]; do sleep 0.002; done; touch $GPUSEAT_TASK_ID.came"
    box.write("task.sh", f"{come}; FAKE_CUDA_OPENINGS=openings exec {WORK}")
    write_tasks(box, ["bash task.sh"] * 16)
    box.write("0.came", "")
    openings = box.path / "openings"
    openings.touch()
    box.start([GPUSEAT, "batch", "--per-gpu=16", "tasks"])
    assert wait_until(lambda: openings.read_text().count("-") == 16)
    assert 2 <= max(accumulate(1 if sign == "+" else -1 for sign in openings.read_text())) <= 8


def test_openmm_counts_as_two_clients(box):
    use_card(box, RISING)
    write_tasks(box, [WORK] * 16)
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
    use_card(box, RISING)
    write_tasks(box, [f'echo "$CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"; {WORK}'] * 8)
    batch = box.start([GPUSEAT, "batch", "--json", *flags, "tasks"])
    assert wait_until(lambda: "does best with 8 tasks" in status(box)), status(box)
    assert ("--share auto may get more done" in status(box)) == (not flags)
    box.release()
    shares = set(logs(box, json.loads(batch.communicate()[0])))
    assert "25\n" in shares if flags else shares == {"\n"}


@pytest.mark.parametrize(
    ("env", "expected"), [({}, {"", "1"}), ({"CUDA_DEVICE_MAX_CONNECTIONS": "2"}, {"2"})]
)
def test_tasks_that_mostly_start_up_get_one_connection_unless_the_user_has_chosen(box, env, expected):
    use_card(box)

    def ends_with_one(scale):
        write_tasks(
            box, [f'echo "$CUDA_DEVICE_MAX_CONNECTIONS"; {CUDA_APP} sleep={0.2 * scale} launch=9'] * 24
        )
        seen = [text.strip() for text in logs(box, results(box, "--fresh", env=env))]
        assert set(seen) <= expected
        return set(seen) == expected and seen[-1] == max(expected)

    with_time_enough(ends_with_one)


def test_one_core_starts_with_mps_so_that_more_tasks_can_follow(box):
    write_tasks(box, [PROGRAM] * 3)
    assert all('"state":"ACTIVE"' in text for text in logs(box, results(box, "--cpus=0")))


def test_a_task_waits_for_memory_that_another_has_and_neither_runs_twice(box):
    use_card(box)
    grows = f"{CUDA_APP} alloc=10000"
    write_tasks(
        box,
        [f"{grows} say=has until=go", f"until grep -qr has tasks.gpuseat/logs; do sleep 0.05; done; {grows}"],
    )
    batch = box.start([GPUSEAT, "batch", "--json", "tasks"])
    assert "some wait for others to end" in batch.stderr.readline()
    box.release()
    tasks = json.loads(batch.communicate()[0])["tasks"]
    assert [(task["state"], task["attempts"]) for task in tasks] == [("done", 1)] * 2


@pytest.mark.parametrize(
    ("first_use", "status"),
    [
        ("cuLaunchKernel", 0),
        ("cuLaunchKernel", 3),
        ("cuLaunchCooperativeKernel", 3),
        ("cuFuncSetCacheConfig", 3),
    ],
)
def test_a_task_whose_kernel_found_no_room_runs_again_whatever_it_says(box, first_use, status):
    use_card(box)
    late = f"FAKE_CUDA_CODE=1000 {CUDA_APP} call={first_use} &>/dev/null || {{ touch go; exit {status}; }}"
    box.write("late.sh", f"until grep -qr has tasks.gpuseat/logs; do sleep 0.05; done; {late}")
    write_tasks(box, [f"{CUDA_APP} alloc=16000 say=has until=go", "bash late.sh"])
    assert [(task["state"], task["attempts"]) for task in results(box)["tasks"]] == [("done", 1), ("done", 2)]


def test_where_all_wait_for_memory_the_youngest_goes_back_to_the_queue(box):
    use_card(box)
    meet = "touch $GPUSEAT_TASK_ID.has; until [ -e 1.has -a -e 2.has ]; do sleep 0.05; done; touch both"
    task = f"{CUDA_APP} alloc=6000 say=has until=both alloc=6000 | {{ read; {meet}; cat; }}; exit $PIPESTATUS"
    box.write("task.sh", task)
    write_tasks(box, ["bash task.sh"] * 2)
    assert [(task["state"], task["attempts"]) for task in results(box)["tasks"]] == [("done", 1), ("done", 2)]


def test_a_task_that_is_too_large_for_the_card_fails_and_no_other(box):
    use_card(box)
    write_tasks(box, [f"{CUDA_APP} alloc=20000", f"{CUDA_APP} alloc=100 work=0.5"])
    assert [task["state"] for task in results(box, status=1)["tasks"]] == ["failed", "done"]


def test_tune_sweeps_a_run_that_never_ends_and_stops_it(box):
    use_card(box, PEAK_AT_3)
    found = json.loads(
        box.succeed("tune", "--json", "--max-per-gpu=8", "--writable=cards", "--", *WORK.split())
    )
    assert found["unit"] == "launches/s" and found["best"]["gain"] > 1
    assert re.fullmatch("gpuseat batch --per-gpu 3 .*TASKS", found["use"])
    box.assert_clean()
