import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import make_node
import pytest
from contention import USERS, Contest, as_user, open_to_users
from reservations import attempt, entry_of, gpus_of, needs_root, queue, request
from sandbox import (
    APP,
    GPUSEAT,
    OPEN_MPI,
    assert_refused,
    needs_two_cpus,
    read_until,
    reports,
    stop,
    wait_until,
    with_time_enough,
)


@pytest.fixture(autouse=True)
def four_gpus(box):
    box.use_driver(4)


def guards(box):
    return [pid for pid, name in box.processes().items() if name == "gpuseat-guard"]


def test_it_becomes_the_program_silently_and_leaves_nothing(box):
    process = box.start([GPUSEAT, "run", "--reserve=2", "--", "sh", "-c", "echo $$; ls /proc/$$/fd; exit 7"])
    assert process.communicate() == (f"{process.pid}\n0\n1\n2\n", "")
    assert process.returncode == 7
    box.assert_clean()
    assert [path.name[:12] for path in box.path.glob("reserve/*")] == ["gpuseat-used"]


def test_close_cards_go_together_and_pairs_are_kept_whole(box):
    box.use_node(make_node.Node(2, 1, 1, 1, make_node.on(make_node.H100, [0, 1, 0, 1])))
    first = gpus_of(request(box, 1))
    assert (first, gpus_of(request(box, 1)), gpus_of(request(box, 2))) == ("0", "2", "1,3")


@needs_two_cpus
def test_each_holder_has_the_cores_beside_its_cards(box):
    box.use_two_sockets()
    seats = [box.start_app("--reserve=1", *flags)[1] for flags in (["--gpus=1"], [])]
    assert [(seat["env"]["CUDA_VISIBLE_DEVICES"], seat["cpus"]) for seat in seats] == [("1", [1]), ("0", [0])]


def test_first_come_first_served_and_a_large_request_is_not_overtaken(box):
    holder = request(box, 1)
    large, small = request(box, 4), request(box, 1)
    assert f"GPU 0 held by {entry_of(box, holder)['id']}" == entry_of(box, large)["reason"]
    assert f"behind {entry_of(box, large)['id']}" in entry_of(box, small)["reason"]
    assert "waits for 4 GPUs: GPU 0 held by" in large.stderr.readline()
    assert re.search(r"holds +0 .*\n.*waits +any 4 .*\n.*waits +any 1 .*behind", box.succeed("queue"))
    assert_refused(attempt(box, 1), "behind")
    holder.kill()
    assert gpus_of(large) == "0,1,2,3"
    assert [one["pid"] for one in queue(box)["waiters"]] == [small.pid]
    large.kill()
    assert gpus_of(small) == "0"


def test_a_waiter_keeps_only_the_cards_that_would_do_for_it(box):
    request(box, 1, "--gpus=0")
    request(box, 2, "--gpus=0,1")
    assert attempt(box, 2).stdout == "2,3\n"
    assert attempt(box, 3).returncode == 125


def test_priority_goes_before_arrival(box):
    holder = request(box, 4)
    low, usual, high = (request(box, 4, f"--priority={priority}") for priority in (-1, 0, 5))
    for leaves, follows in [(holder, high), (high, usual), (usual, low)]:
        leaves.kill()
        assert gpus_of(follows) == "0,1,2,3"


def test_requests_that_come_at_once_and_fit_need_not_wait(box):
    command = [GPUSEAT, "run", "--reserve=1", "--no-wait", "--", *APP, "until=go"]
    started = [box.start(command) for _ in range(4)]
    assert sorted(json.loads(one.stdout.readline())["env"]["GPUSEAT_SEAT_GPUS"] for one in started) == list(
        "0123"
    )


def test_giving_up(box):
    request(box, 3)
    assert_refused(attempt(box, 2), "2 GPUs are not free: GPU 0,1,2 held by")
    assert_refused(box.gpuseat("run", "--reserve=2", "--wait=0.1s", "--", "true"), "not free after")
    assert queue(box)["waiters"] == []


def test_no_wait_is_not_refused_for_a_run_that_has_just_ended(box):
    def is_served(_):
        before = request(box, 4)
        gpus_of(before)
        assert wait_until(lambda: len(guards(box)) == 1)
        (late,) = guards(box)
        stop(late)
        before.kill()
        before.wait()
        after = box.start([GPUSEAT, "run", "--reserve=4", "--no-wait", "--", "true"])
        assert wait_until(lambda: after.poll() is not None or entry_of(box, after))
        os.kill(late, signal.SIGCONT)
        return after.wait() == 0

    assert with_time_enough(is_served)


@pytest.mark.parametrize("flags", [[], ["-n2"]])
def test_a_child_keeps_the_cards_unless_it_is_detached(box, flags):
    def leave_child(prefix, output):
        script = f"{prefix} setsid {shlex.join(APP)} until=go >> {output} 2>&1 &"
        return box.start([GPUSEAT, "run", "--reserve=4", *flags, "--", "sh", "-c", script])

    assert leave_child("GPUSEAT_DETACH=1", "detached").wait(60) == 0
    assert box.succeed("run", "--reserve=4", "--wait=60s", "--", "echo") == "\n"
    box.write("child", "")
    leave_child("", "child")
    assert wait_until((box.path / "child").read_text)
    waiter = request(box, 4)
    assert "held by" in waiter.stderr.readline()
    box.release()
    assert gpus_of(waiter) == "0,1,2,3"


def test_a_holder_whose_guard_was_killed_keeps_its_cards_until_it_ends(box):
    holder = request(box, 4)
    os.kill(*guards(box), signal.SIGKILL)
    waiter = request(box, 1)
    assert "held by" in waiter.stderr.readline()
    holder.kill()
    assert gpus_of(waiter) == "0"


def test_cards_that_outsiders_use_are_passed_over_and_hold_up_nobody(box):
    outsider, server = box.start_sleeper(), box.start_sleeper("nvidia-cuda-mps-server")
    box.set_load(f"process={outsider.pid}:500", f"process={server.pid}:30")
    large = request(box, 4)
    assert "GPU 0 in use without a reservation" in large.stderr.readline()
    assert attempt(box, 3).stdout == "1,2,3\n"
    box.set_load()
    assert gpus_of(large) == "0,1,2,3"


def test_a_desktops_small_processes_and_those_that_the_site_names_are_no_outsiders(box):
    desktop, agent = box.start_sleeper("gnome-remote-desktop-daemon"), box.start_sleeper("site-agent")
    box.set_load(f"process={desktop.pid}:260", f"process={desktop.pid}:9000", f"process={agent.pid}:500")
    assert_refused(attempt(box, 3), "GPU 1 in use", "site-agent")
    box.env["GPUSEAT_SITE"] = box.write("site.toml", '[reserve]\nignore = ["site-agent"]\n')
    assert attempt(box, 3).stdout == "0,2,3\n"


def test_a_lost_card_is_not_dealt_or_waited_for(box):
    box.set_load("lost=1")
    assert attempt(box, 3).stdout == "1,2,3\n"
    assert_refused(box.gpuseat("run", "--reserve=4", "--", "true"), "GPU 0 lost", "doctor")


def test_a_stopped_waiter_lets_others_pass_and_keeps_its_place(box):
    holder, stopped, second = request(box, 4), request(box, 4), request(box, 4)
    last = request(box, 4)
    stop(stopped.pid)
    holder.kill()
    assert gpus_of(second) == "0,1,2,3"
    stopped.send_signal(signal.SIGCONT)
    assert wait_until(lambda: entry_of(box, stopped)["id"] in entry_of(box, last)["reason"])
    second.kill()
    assert gpus_of(stopped) == "0,1,2,3"


def test_the_variable_of_a_reservation_that_has_ended_gives_no_rights(box):
    stale = {
        "GPUSEAT_SEAT_RESERVATION": box.succeed(
            "run", "--reserve=4", "--", "printenv", "GPUSEAT_SEAT_RESERVATION"
        ).strip()
    }
    assert gpus_of(request(box, 1)) == "0"
    request(box, 4)
    assert_refused(attempt(box, 1, env=stale), "behind")
    assert_refused(
        box.gpuseat("run", "--no-wait", "--", "true", env=stale | {"GPUSEAT_RESERVE": "1"}), "behind"
    )


@pytest.mark.parametrize("what", ["reserve/*", "reserve"])
def test_holders_and_waiters_survive_a_cleaner(box, what):
    holder, waiter = request(box, 4), request(box, 4)
    box.call(["sh", "-c", f"rm -r {what}"])
    assert_refused(attempt(box, 1), "not free")
    assert wait_until(lambda: entry_of(box, holder) and entry_of(box, waiter))
    holder.kill()
    assert gpus_of(waiter) == "0,1,2,3"


def test_a_waiter_whose_file_is_missing_does_not_wait_for_one_behind_it(box):
    holder, first = request(box, 4), request(box, 4)
    earlier = set(guards(box))
    second = request(box, 4)
    (guard,) = set(guards(box)) - earlier
    ledger = box.path / "reserve"
    (place,) = wait_until(lambda: list(ledger.glob(f"gpuseat-waits-*-{entry_of(box, second)['id']}")))
    file = ledger / f"gpuseat-request-{entry_of(box, first)['id']}"
    stop(guard)
    place.unlink(missing_ok=True)
    file.unlink()
    holder.kill()
    # Until its guard has put the file back, and lost it again at once.
    until = time.monotonic() + 0.5
    while time.monotonic() < until:
        file.unlink(missing_ok=True)
    assert wait_until(lambda: (entry_of(box, first) or {}).get("gpus")), queue(box)
    assert gpus_of(first) == "0,1,2,3"


def test_a_holder_keeps_its_cards_while_its_file_is_missing(box):
    request(box, 4)
    stop(*guards(box))
    box.call(["sh", "-c", "rm reserve/*"])
    assert_refused(attempt(box, 1), "not free")


@pytest.mark.parametrize("streams", [(0, 1), (1, 2), (0, 1, 2)])
def test_closed_streams_stay_closed_and_hang_nothing(box, streams):
    program = [
        "sh",
        "-c",
        "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] || closed=$closed$n; done; echo $closed > closed",
    ]
    result = box.gpuseat(
        "run", "--reserve=1", "--", *program, preexec_fn=lambda: [os.close(n) for n in streams]
    )
    assert (result.returncode, (box.path / "closed").read_text()) == (0, "".join(map(str, streams)) + "\n")


def test_a_batch_gives_back_the_cards_that_it_has_no_task_for(box):
    box.write("tasks", f"{shlex.join(APP)} until=go\n" + "true\n" * 3)
    batch = box.start([GPUSEAT, "batch", "--reserve=4", "--per-gpu=1", "tasks"])
    assert wait_until(lambda: entry_of(box, batch))
    assert gpus_of(request(box, 3)) == "1,2,3"
    box.release()
    assert batch.wait(60) == 0


def test_with_copies_a_launcher_and_a_batch(box):
    request(box, 2)
    launcher = ["--", *OPEN_MPI, "-n", 2, GPUSEAT, "run"]
    for flags in (["-n2"], launcher):
        ranks = reports(box.succeed("run", "--reserve=2", *flags, "--", *APP))
        assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["2", "3"]
    box.write("tasks", "echo $GPUSEAT_SEAT_GPUS >> seen\n" * 4)
    box.succeed("batch", "--reserve=2", "tasks")
    assert set((box.path / "seen").read_text().split()) == {"2", "3"}


def test_inside_a_job_only_its_cards_are_dealt(box):
    job = {"PBS_JOBID": "7.server", "CUDA_VISIBLE_DEVICES": "1,3"}
    assert gpus_of(request(box, 1, env=job)) == "1"
    assert attempt(box, 1, env=job).stdout == "3\n"
    assert_refused(attempt(box, 3, env=job), "the 2 GPUs")


def test_a_reservation_inside_one_deals_out_its_cards(box):
    inner = f"gpuseat run --reserve 1 -- {shlex.join(APP)}"
    script = f"until [ -e start ]; do sleep 0.01; done; {inner} until=go & {inner} until=go; wait"
    outer = box.start([GPUSEAT, "run", "--reserve=2", "--gpus=2,3", "--", "sh", "-c", script])
    assert wait_until(lambda: queue(box)["holders"])
    request(box, 4)
    box.write("start", "")
    assert {json.loads(outer.stdout.readline())["env"]["GPUSEAT_SEAT_GPUS"] for _ in range(2)} == {"2", "3"}


def test_a_dry_run_takes_nothing(box):
    request(box, 4)
    plan = json.loads(box.succeed("run", "--reserve=2", "--dry-run", "--json"))
    assert [gpu["index"] for gpu in plan["seats"][0]["gpus"]] == [0, 1]


def test_cancel(box):
    holder, waiter = request(box, 4), request(box, 1)
    for process, status in [(waiter, 125), (holder, -signal.SIGTERM)]:
        box.succeed("queue", "cancel", entry_of(box, process)["id"].upper())
        assert entry_of(box, process) is None
        assert "was cancelled" in process.communicate()[1]
        assert process.returncode == status
    assert "Nobody" in box.succeed("queue")
    assert_refused(box.gpuseat("queue", "cancel", "../node.xml"), "no request")


@pytest.mark.parametrize(("flags", "heard"), [([], "asked\n"), (["--warn-signal=USR1"], "warned\nasked\n")])
def test_cancel_warns_only_with_a_signal_that_was_named(box, flags, heard):
    script = (
        "trap 'echo warned' USR1; trap 'echo asked; exit 0' TERM; echo ready; while :; do sleep 0.01; done"
    )
    holder = box.start([GPUSEAT, "run", "--reserve=1", *flags, "--", "sh", "-c", script])
    holder.stdout.readline()
    box.succeed("queue", "cancel", entry_of(box, holder)["id"])
    assert holder.communicate()[0] == heard


@pytest.mark.parametrize("flags", [["--reserve=1"], [], ["-n1"]])
def test_the_time_limit_warns_who_listens_and_then_stops_all(box, flags):
    script = "trap 'echo warned' USR1; sleep 600 & wait; kill -0 $! && echo child lives; wait"

    def is_warned(scale):
        limit = ["--warn-signal=usr1", f"--time-limit={1.5 * scale}s"]
        result = box.gpuseat("run", *flags, *limit, "--", "sh", "-c", script)
        assert result.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
        assert float(re.search(r"time limit of (\S+) s is reached", result.stderr)[1]) == 1.5 * scale
        box.assert_clean()
        return result.stdout == "warned\nchild lives\n"

    with_time_enough(is_warned)


def test_an_mps_client_is_stopped_safely(box):
    def stopped_client(scale):
        box.forget_events()
        result = box.gpuseat(
            "run", "--reserve=1", "--mps=on", f"--time-limit={scale}s", "--", *APP, "sleep=600"
        )
        assert result.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
        box.assert_clean()
        return box.terminated() and reports(result.stdout)

    (client,) = with_time_enough(stopped_client)
    assert (client["state"], box.terminated()) == ("ACTIVE", [client["pid"]])


def test_a_program_that_will_not_stop_keeps_its_cards_until_it_is_killed(box):
    stubborn = box.start(
        [GPUSEAT, "run", "--reserve=4", "--time-limit=0.5s", "--", "sleep", "600"],
        preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
    )
    read_until(stubborn.stderr, "is reached")
    assert attempt(box, 1).returncode == 125
    assert stubborn.wait() == 128 + signal.SIGKILL


def test_the_site_sets_the_longest_time_and_who_goes_first(box):
    box.env["GPUSEAT_SITE"] = box.write(
        "site.toml", f'[reserve]\nmax-time = "2h"\n[reserve.priority]\n{os.getegid()} = 3\nnobody-here = 9\n'
    )
    entry = entry_of(box, request(box, 1))
    assert (entry["time_limit_seconds"], entry["priority"]) == (7200, 3)
    assert_refused(attempt(box, 1, "--time-limit=3h"), "up to 2h")
    assert_refused(attempt(box, 1, "--priority=4"), "3 or less")
    box.succeed("script", "--scheduler=slurm", "--time=1h", "--", "./app")
    assert_refused(attempt(box, 1, "--config=site.toml"), "the site's to set")


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--reserve=5", "the 4 GPUs"),
        ("--reserve=2 --gpus=3", "the 1 GPU"),
        ("--reserve=0", "--reserve"),
        ("--reserve=1 --share=33", "not verified"),
        ("--reserve=1 --gpus-per-rank=2", "2"),
        ("--reserve=1 --map-gpu=0", "--map-gpu"),
        ("--reserve=1 --local-rank=0 --local-size=2", "around the launcher"),
        ("--reserve=1 --wait=1s --no-wait", "cannot go with"),
        ("--no-wait", "without --reserve"),
        ("--reserve=1 --reserve-dir=node.xml", "a link or a file"),
    ],
)
def test_what_cannot_work_is_refused_without_queueing(box, flags, word):
    request(box, 4)
    assert_refused(box.gpuseat("run", *flags.split(), "--", "true"), word)


def test_damaged_and_stale_entries_block_nobody(box):
    holder = request(box, 4)
    (path,) = (box.path / "reserve").iterdir()
    text = path.read_text()
    holder.kill()
    assert wait_until(lambda: not path.exists())
    mine = re.sub(r"\npid \d+", f"\npid {os.getpid()}", text)
    started = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    alive = re.sub(r"\nstarted \d+", f"\nstarted {started}", mine)
    stale = [text, mine, re.sub(r"\nboot \S+", "\nboot earlier", alive), text[:90], "", "\0" * 5000000]
    for number, content in enumerate(stale):
        box.write(f"reserve/gpuseat-request-{number:08x}", content)
    os.mkfifo(box.path / "reserve/gpuseat-request-000000aa")
    (box.path / "reserve/gpuseat-request-000000bb").mkdir()
    assert attempt(box, 4).returncode == 0
    assert wait_until(lambda: queue(box)["holders"] == [])
    assert not list(box.path.glob("reserve/gpuseat-request-0000000?"))
    box.write("reserve/gpuseat-request-000000cc", alive)
    assert attempt(box, 4).returncode == 125


@needs_root
def test_users_see_but_cannot_touch_each_others_requests(box):
    gpuseat = open_to_users(box)
    owner, other = as_user(USERS[0]), as_user(USERS[1])
    holder = request(box, 3, gpuseat=gpuseat, **owner)
    assert gpus_of(holder) == "0,1,2"
    name = entry_of(box, holder)["id"]
    path = f"reserve/gpuseat-request-{name}"
    for command in (
        f"rm -f {path}",
        f"echo cancel >> {path}",
        f"mv {path} reserve/x",
        f"{gpuseat} queue cancel {name}",
    ):
        assert box.call(["sh", "-c", command], **other).returncode != 0
    assert f" {USERS[0]} " in box.call([gpuseat, "queue"], **other).stdout
    assert gpus_of(request(box, 1, gpuseat=gpuseat, **other)) == "3"
    assert box.call([gpuseat, "queue", "cancel", name], **owner).returncode == 0


@needs_root
def test_nothing_is_written_through_a_planted_link(box):
    gpuseat = open_to_users(box)
    victim, planter = as_user(USERS[0]), as_user(USERS[1])
    holder = request(box, 1, gpuseat=gpuseat, **victim)
    real = box.path / f"reserve/gpuseat-request-{entry_of(box, holder)['id']}"
    before = real.read_text()
    box.call(
        [
            "sh",
            "-c",
            f"ln -s {real} reserve/gpuseat-request-00000000; ln -s reserve link; mkdir -m 1777 theirs",
        ],
        **planter,
    )
    assert_refused(box.call([gpuseat, "queue", "cancel", "00000000"], **victim), "no request")
    assert real.read_text() == before
    (box.path / "loose").mkdir()
    (box.path / "loose").chmod(0o777)
    for directory, word in [("link/", "a link"), ("theirs", "another user"), ("loose", "sticky")]:
        assert_refused(
            box.call([gpuseat, "run", "--reserve=1", f"--reserve-dir={directory}", "--", "true"], **victim),
            word,
        )


@needs_root
def test_the_owners_group_goes_first(box):
    gpuseat = open_to_users(box)
    box.env["GPUSEAT_SITE"] = box.write("site.toml", "[reserve.priority]\ndaemon = 10\n")
    holder = request(box, 4)
    request(box, 4, gpuseat=gpuseat, **as_user(USERS[0]))
    owner = request(box, 4, gpuseat=gpuseat, **as_user(USERS[1], "daemon"))
    holder.kill()
    assert gpus_of(owner) == "0,1,2,3"


@needs_root
def test_the_usual_directory_is_run_lock_and_else_tmp(box):
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("needs a mount namespace")
    del box.env["GPUSEAT_RESERVE_DIR"]
    private_tmp = (
        f"cp {GPUSEAT} .; mount -t tmpfs none /run; mkdir /run/lock /run/box; mount --bind . /run/box; "
        f"mount -t tmpfs none /tmp; mkdir {box.path}; mount --bind /run/box {box.path}"
    )
    show = "./gpuseat run --reserve 1 -- sh -c 'ls /run/lock/gpuseat-* /tmp/gpuseat-request-* 2>/dev/null'"
    said = box.call(
        ["unshare", "--mount", "sh", "-c", f"{private_tmp}; {show}; chmod 1777 /run/lock; {show}"]
    ).stdout.split()
    assert said[0].startswith("/tmp/gpuseat-request-")
    assert said[1].startswith("/run/lock/gpuseat-request-")


@needs_root
@pytest.mark.alone
@pytest.mark.parametrize(("mishaps", "part"), [("clean", 1), ("kill_a_guard", 3)])
def test_a_storm_of_launches_by_three_users(box, mishaps, part):
    contest = Contest(box, mishaps, seed=1).run(int(os.environ.get("GPUSEAT_TEST_CONTEST", 300)) // part)
    print(dict(contest.counts))
    assert (box.path / "clashes").read_text() == ""
    assert not [one for one in contest.failures if "queues for the GPUs was killed" not in one[2]], str(
        contest.failures
    )
    assert len(contest.failures) <= (0 if mishaps == "clean" else contest.counts["mishaps"])
    assert min(contest.counts[name] for name in ("killed", "stopped", "mishaps")) > 0
    box.assert_clean()
