"""`gpuseat usage`, and the history behind it."""

import csv
import io
import json
import os
import re
import signal
import time

import pytest
from contention import USERS, as_user, open_to_users
from reservations import entry_of, needs_root, request
from sandbox import GPUSEAT, ROOT, assert_refused, wait_until

HEADING = f"gpuseat-history 1 {os.uname().nodename}\n"
DAY = 86400


@pytest.fixture(autouse=True)
def four_gpus(box):
    box.use_driver(4)


def usage(box, by, *flags):
    return {row[by]: row for row in json.loads(box.succeed("usage", "--json", "--by", by, *flags))["rows"]}


def tenure(days_ago, hours, job="a", busy="050.0"):
    start = time.time() - days_ago * DAY
    return f"{start + hours * 3600:014.3f} {busy} {start:.3f} 1 0 {job}\n"


def test_hours_and_load_are_recorded_while_a_job_runs_and_when_it_is_killed(box):
    box.set_load("util=80", "util=20", "util=50")
    began = time.time()
    pair, part = request(box, 2, "--gpus=0,1"), request(box, "1/4", "--gpus=2")
    name = entry_of(box, pair)["id"]
    granted = time.time()
    assert wait_until(
        lambda: [row["busy_percent"] for _, row in sorted(usage(box, "gpu").items())] == [80, 20, 50]
    )
    killed = time.time()
    pair.kill(), part.kill()
    box.assert_clean()
    seconds = {gpu: row["gpu_hours"] * 3600 for gpu, row in usage(box, "gpu").items()}
    for gpu, fraction in {"0": 1, "1": 1, "2": 0.25}.items():
        assert killed - granted - 0.1 < seconds[gpu] / fraction < time.time() - began
    # Each card counts by its own time, which the history has to the millisecond.
    first, second = round(seconds["0"], 3), round(seconds["1"], 3)
    mean = (80 * first + 20 * second) / (first + second)
    assert usage(box, "job")[name]["busy_percent"] == pytest.approx(mean, abs=0.051)


def test_a_killed_guard_loses_only_the_time_since_its_last_entry(box):
    request(box, 1)
    assert wait_until(lambda: usage(box, "gpu").get("0", {}).get("gpu_hours", 0) * 3600 > 1)
    os.kill(box.pid_of("gpuseat-guard"), signal.SIGKILL)
    assert usage(box, "gpu")["0"]["gpu_hours"] * 3600 > 1


def test_the_file_of_a_running_reservation_goes_into_the_months_at_its_end(box):
    began = time.monotonic()
    holder = request(box, 1)
    assert wait_until(lambda: usage(box, "gpu"))
    (running,) = box.path.glob("gpuseat-history-*running*")
    text = running.read_text()
    holder.kill()
    box.assert_clean()
    hours = usage(box, "gpu")["0"]["gpu_hours"]
    assert (running.exists(), 0 < hours * 3600 < time.monotonic() - began) == (False, True)
    # As if the guard had been killed between the two steps.
    running.write_text(text)
    assert usage(box, "gpu")["0"]["gpu_hours"] == hours


def test_a_reservation_inside_another_is_not_counted_again(box):
    inner = [GPUSEAT, "run", "--reserve=1", "--", "sleep", 0.1]
    box.succeed("run", "--reserve=1", "--", *inner, env={"PBS_JOBID": "7.server"})
    box.assert_clean()
    (history,) = [path.read_text() for path in box.path.glob("gpuseat-history-*")]
    assert (history.count('"gpu"'), "sleep" in history) == (1, False)
    assert [*usage(box, "job")] == ["pbs-7.server"]


@pytest.mark.parametrize("version", [1, 2])
def test_the_history_of_each_version_as_a_table_and_csv(box, version):
    shift = int(time.time()) - DAY - 1798260500
    sample = re.sub(r"\bn1\b", os.uname().nodename, (ROOT / f"tests/samples/history-v{version}").read_text())
    box.write("gpuseat-history-x", re.sub(r"\d{10}", lambda found: str(int(found[0]) + shift), sample))
    assert (
        " ".join(box.succeed("usage", "--by=gpu").split()[5:])
        == "0 1.00 90% 0.10 1 1.00 10% 0.90 2 0.50 - - all 2.50 50% 1.00"
    )
    rows = list(csv.DictReader(io.StringIO(box.succeed("usage", "--by=job", "--csv"))))
    assert [(row["job"], row["gpu_hours"], row["busy_percent"]) for row in rows] == [
        ("1a2b3c4d", "2.0", "50.0"),
        ("slurm-7", "0.5", ""),
    ]


def test_only_the_period_and_this_host_count(box):
    box.write("gpuseat-history-x", HEADING + tenure(30, 5) + tenure(8, 48) + tenure(1, 2))
    box.write("gpuseat-history-y", "gpuseat-history 1 elsewhere\n" + tenure(1, 9))
    hours = [usage(box, "gpu", *flags)["0"]["gpu_hours"] for flags in ([], ["--since=366d"])]
    assert hours == pytest.approx([26, 55], abs=0.1)
    assert "Nobody" in box.succeed("usage", "--since=1h")
    assert_refused(box.gpuseat("usage", "--by=colour"), "user")


def test_a_containers_hours_count_and_another_machines_are_named(box):
    box.succeed("run", "--reserve=1", "--", "sleep", 0.1)
    box.assert_clean()
    (path,) = box.path.glob("gpuseat-history-*")
    path.write_text(path.read_text().replace(f'"{os.uname().nodename}"', '"container"'))
    box.write("gpuseat-history-y", "gpuseat-history 1 elsewhere\n" + tenure(1, 9))
    assert 0 < usage(box, "gpu")["0"]["gpu_hours"] < 1
    assert re.findall("host (.*) are left out", box.gpuseat("usage").stderr) == ["'elsewhere'"]


@pytest.mark.parametrize("flags", [[], ["--reserve=4"]])
def test_a_batch_is_counted_once_whether_or_not_it_reserved(box, flags):
    batch = box.start([GPUSEAT, "batch", *flags, "--per-gpu=1", box.write("tasks", "sleep 600\n" * 4)])
    assert wait_until(lambda: len(usage(box, "gpu")) == 4)
    batch.terminate()
    box.assert_clean()
    assert len(usage(box, "job")) == 1


def test_damage_is_named_and_others_text_stays_text(box):
    lines = [tenure(1, 1, "=1+1\x1b[2J"), "nan nan nan nan 0 a\n", tenure(1, -1), tenure(1, 1, busy="999.0")]
    box.write("gpuseat-history-x", HEADING + "".join(lines).replace("\n", "\r\n") + tenure(1, 1)[:20])
    box.write("gpuseat-history-y", '{"format":"gpuseat-history","version":3}\n')
    os.mkfifo(box.path / "gpuseat-history-z")
    result = box.gpuseat("usage", "--by=job")
    assert ("3 damaged lines" in result.stderr, "history-y" in result.stderr) == (True, True)
    assert "\x1b" not in result.stdout
    assert box.succeed("usage", "--by=job", "--csv").splitlines()[1].startswith("'=1+1")


def test_old_files_are_removed_and_a_history_that_cannot_be_written_stops_nothing(box):
    box.succeed("run", "--reserve=1", "--history-dir=node.xml", "--", "true")
    box.succeed("run", "--reserve=1", "--", "true")
    box.assert_clean()
    (current,) = box.path.glob("gpuseat-history-*")
    old, kept = (current.with_name(re.sub(r"-\d+-\w+$", f"-{days}-0", current.name)) for days in (401, 399))
    for path, days in [(old, 401), (kept, 399)]:
        path.write_text(HEADING)
        os.utime(path, (time.time() - days * DAY,) * 2)
    box.succeed("run", "--reserve=1", "--", "true")
    box.assert_clean()
    assert set(box.path.glob("gpuseat-history-*")) == {current, kept}


@needs_root
def test_hours_are_the_files_owners_and_nobody_else_can_alter_them(box):
    gpuseat = open_to_users(box)
    owner, other = as_user(USERS[0]), as_user(USERS[1])
    box.call([gpuseat, "run", "--reserve=1", "--", "sleep", 0.1], **owner)
    box.assert_clean()
    (history,) = box.path.glob("gpuseat-history-*")
    for command in (f"rm -f {history}", f"echo >> {history}", f"mv {history} x"):
        assert box.call(["sh", "-c", command], **other).returncode != 0
    box.call(["sh", "-c", f"umask 022; cat > {history}0"], text=HEADING + tenure(1, 5), **other)
    assert {user: round(row["gpu_hours"]) for user, row in usage(box, "user").items()} == {
        "61001": 0,
        "61002": 5,
    }
