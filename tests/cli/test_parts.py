"""Reservations of a part of a card."""

import json
import shlex

import pytest
from contention import USERS, as_user, open_to_users
from reservations import attempt, entry_of, gpus_of, needs_root, queue, request, without_notes_of_turn
from sandbox import APP, GPUSEAT, OPEN_MPI, assert_refused, needs_two_cpus, reports, wait_until
from tasks import meeting, most_at_once, results, write_tasks

LIMIT = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"


@pytest.fixture(autouse=True)
def one_gpu(box):
    box.use_driver(1)


def test_parts_that_start_together_share_one_daemon_and_the_next_waits(box):
    started = [box.start([GPUSEAT, "run", "--reserve=1/8", "--", *APP, "until=go"]) for _ in range(8)]
    clients = [json.loads(process.stdout.readline()) for process in started]
    assert len({(client["server"], client["state"], client["env"][LIMIT]) for client in clients}) == 1
    assert (clients[0]["state"], clients[0]["env"][LIMIT]) == ("ACTIVE", "0=2G")
    assert_refused(attempt(box, "1/8"), "1/8 of a GPU is not free")
    box.release()
    assert [without_notes_of_turn(process.communicate()[1]) for process in started] == [""] * 8
    assert len(box.events("daemon")) == 1
    box.assert_clean()


@needs_two_cpus
def test_each_part_has_its_own_cores(box):
    first, second = (box.start_app("--reserve=0.5")[1]["cpus"] for _ in range(2))
    assert len(first) == len(second)
    assert not set(first) & set(second)


def test_memory_is_waited_for_and_limited(box):
    holder, report = box.start_app("--gpu-mem=10G")
    assert (report["server"], report["env"]["GPUSEAT_SEAT_MEMORY"].split(":")[0]) == (None, "10240")
    assert entry_of(box, holder)["part"] == {"fraction": 0.625, "memory_mib": 10240}
    assert "10240 MiB of 0" in box.succeed("queue")
    assert box.gpuseat("run", "--gpu-mem=6G", "--no-wait", "--", "true").returncode == 0
    waiter = box.start([GPUSEAT, "run", "--gpu-mem=7G", "--", "true"])
    assert "waits for 7168 MiB of a GPU" in waiter.stderr.readline()
    box.release()
    assert waiter.wait(60) == 0


def test_copies_and_ranks_divide_the_parts_memory(box):
    for how in (["-n2"], ["--", *OPEN_MPI, "-n", 2, GPUSEAT, "run"]):
        ranks = reports(box.succeed("run", "--reserve=1/2", *how, "--", *APP))
        assert len({rank["server"] for rank in ranks}) == 1
        assert all(rank["state"] == "ACTIVE" and LIMIT in rank["env"] for rank in ranks)
        box.assert_clean()  # or the next launch may join a daemon that has not yet ended
    ranks = reports(box.succeed("run", "--reserve=1/2", "-n2", "--", *APP))
    assert [rank["env"][LIMIT] for rank in ranks] == ["0=4G"] * 2
    assert len(box.events("daemon")) == 3


def test_a_batch_stays_within_its_parts_memory(box):
    write_tasks(box, [meeting(2)] * 6)
    results(box, "--reserve=1/2", "--per-gpu=6", "--task-mem=4G")
    assert most_at_once(box) == 2


def test_parts_fill_a_card_first_and_a_whole_card_is_not_starved(box):
    box.use_driver(2)
    parts = [request(box, "1/2") for _ in range(3)]
    assert [gpus_of(part) for part in parts] == ["0", "0", "1"]
    whole = request(box, 1)
    assert_refused(attempt(box, "1/2"), "behind")
    parts[2].kill()
    assert gpus_of(whole) == "1"


@pytest.mark.parametrize("load", ["util=30 process={}:500", "process={}:5000", "process={}:?"])
def test_a_busy_or_large_outsider_keeps_parts_off_a_card(box, load):
    box.set_load(load.format(box.start_sleeper().pid))
    assert_refused(attempt(box, "1/2"), "in use without a reservation")


def test_a_small_idle_outsider_keeps_only_its_own_memory_from_parts(box):
    outsider = box.start_sleeper()
    box.set_load(f"memory=500 process={outsider.pid}:500")
    assert_refused(attempt(box, 1), "in use without a reservation")
    assert gpus_of(request(box, "1/2")) == "0"
    assert [one["pid"] for one in queue(box)["outsiders"]] == [outsider.pid]
    assert_refused(attempt(box, "1/2"), "in use without a reservation")
    assert attempt(box, "1/4").returncode == 0
    box.set_load("")
    assert attempt(box, "1/2").returncode == 0


@needs_root
def test_users_share_a_card_only_if_the_site_allows(box):
    gpuseat = open_to_users(box)
    for allowed, status in [("false", 125), ("true", 0)]:
        box.env["GPUSEAT_SITE"] = box.write("site.toml", f"[reserve]\nshare-cards = {allowed}\n")
        holder = request(box, "1/2", "--mps=off", gpuseat=gpuseat, **as_user(USERS[0]))
        assert attempt(box, "1/2", "--mps=off", gpuseat=gpuseat, **as_user(USERS[1])).returncode == status
        holder.kill()
        assert wait_until(lambda: not queue(box)["holders"])


@pytest.mark.parametrize(
    ("env", "user", "site", "flags", "fraction"),
    [
        ({"GPUSEAT_RESERVE": "0.25"}, "", "", [], 0.25),
        ({"GPUSEAT_GPU_MEM": "8G"}, "", "", [], 0.5),
        ({}, 'reserve = "1/2"', 'default = "1/4"', [], 0.5),
        ({}, "", 'default = "1/4"', [], 0.25),
        ({"GPUSEAT_RESERVE": "1/4"}, "", "", ["--reserve=1/8"], 0.125),
        ({"GPUSEAT_RESERVE": "1/4"}, "", "", ["--reserve=none"], None),
    ],
)
def test_variables_and_files_ask_as_flags_do(box, env, user, site, flags, fraction):
    box.write(".config/gpuseat/config.toml", user)
    box.env["GPUSEAT_SITE"] = box.write("site.toml", f"[reserve]\n{site}\n")
    holders = json.loads(box.succeed("run", *flags, "--", "gpuseat", "queue", "--json", env=env))["holders"]
    assert [holder["part"]["fraction"] for holder in holders] == ([fraction] if fraction else [])


def test_a_variable_is_not_met_again_inside_its_reservation(box):
    ranks = [*OPEN_MPI, "-n", 2, GPUSEAT, "run", "--", *APP]
    assert len(reports(box.succeed("run", "--", *ranks, env={"GPUSEAT_RESERVE": "1/2"}, timeout=60))) == 2


def test_without_mps_parts_say_that_they_take_turns(box):
    box.without_mps()
    assert "take turns" in box.gpuseat("run", "--reserve=1/2", "--", "/bin/true").stderr


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--reserve=1/49", "1/48"),
        ("--reserve=1.5", "fraction"),
        ("--reserve=1/0", "fraction"),
        ("--reserve=nan", "fraction"),
        ("--gpu-mem=17G", "16384 MiB"),
        ("--gpu-mem=much", "--gpu-mem"),
        (f"--reserve=1/2 -- {GPUSEAT} run --reserve=1/4", "cannot be divided"),
    ],
)
def test_what_cannot_work_is_refused(box, flags, word):
    assert_refused(box.gpuseat("run", *shlex.split(flags), "--", "true"), word)
