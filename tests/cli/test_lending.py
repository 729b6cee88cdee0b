"""Background work, and idle holders that lend their cards to it, on the stand-in driver."""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from contention import USERS, Contest, as_user, install_for_users, use_live_driver
from reservations import attempt, await_state, entry_of, gpus_of, jobs, needs_root, queue, request, submit
from sandbox import (
    BUILD,
    CUDA_APP,
    FAKES,
    GPUSEAT,
    assert_refused,
    is_stopped,
    read_until,
    unless_sanitized,
    wait_until,
)

# Two of these do not fit on a card.
LARGE = "alloc=12000"
WORK = [LARGE, "say=working", "launch-until=go", "say=finished"]
RUNNING, IN_HOST_MEMORY = "0", "2"
PYTHON = ["/usr/bin/python3", "-c"]


@pytest.fixture(autouse=True)
def one_card(box):
    use_live_driver(box, 1)


def state_of(box, pid):
    return (box.path / f"cuda/{pid}").read_text()[:1]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def guard_of(box, flag):
    """Of the one launch that has this among its arguments."""

    def find():
        named = (pid for pid, name in box.processes().items() if name == "gpuseat-guard")
        return next((pid for pid in named if flag in Path(f"/proc/{pid}/cmdline").read_text()), None)

    return wait_until(find)


def start_background(box, *flags, steps=WORK, program=(GPUSEAT, CUDA_APP), **options):
    return box.start([program[0], "run", "--background", *flags, "--", program[1], *steps], **options)


def working(box, process):
    """The pid of its program, once that has its memory."""
    assert process.stdout.readline() == "working\n", process.stderr.read()
    apps = [pid for pid, name in box.processes().items() if name == "cuda-app"]
    return next(pid for pid in apps if "say=working" in Path(f"/proc/{pid}/cmdline").read_text())


def start_notebook(box, *flags, steps=(LARGE,), program=(GPUSEAT, CUDA_APP), **options):
    command = [program[0], "run", *(flags or ["--reserve=1", "--lend-after=100ms"]), "--", program[1]]
    notebook = box.start([*command, *steps, "cells"], stdin=subprocess.PIPE, **options)
    run_cell(notebook)
    return notebook


def send_cell(notebook):
    notebook.stdin.write("\n")
    notebook.stdin.flush()


def run_cell(notebook):
    send_cell(notebook)
    assert notebook.stdout.readline() == "done\n", notebook.stderr.read()


def finish(box, background, said="finished\n"):
    box.release()
    assert (background.stdout.read(), background.wait()) == (said, 0)


def test_parked_work_that_a_shell_wakes_does_not_reach_the_card(box):
    script = f"echo $$; until [ -e start ]; do sleep 0.05; done; exec {CUDA_APP} {LARGE} say=finished"
    background = start_background(box, steps=["-c", script], program=(GPUSEAT, "sh"))
    pid = int(background.stdout.readline())
    urgent = request(box, 1)
    assert gpus_of(urgent) == "0"
    box.write("start", "")
    for one in box.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(one, signal.SIGCONT)
    assert wait_until(lambda: "gpuseat-driver" in Path(f"/proc/{pid}/maps").read_text())
    assert not select.select([background.stdout], [], [], 0.5)[0]
    urgent.kill()
    finish(box, background)


def test_background_work_is_parked_for_any_request_and_goes_on(box):
    background = start_background(box)
    app = working(box, background)
    for _ in range(2):
        urgent = box.start(
            [
                GPUSEAT,
                "run",
                "--reserve=1",
                "--priority=-1000",
                "--no-wait",
                "--",
                CUDA_APP,
                LARGE,
                "say=in",
                "until=never",
            ]
        )
        assert urgent.stdout.readline() == "in\n"
        assert state_of(box, app) == IN_HOST_MEMORY
        assert [entry_of(box, background)[key] for key in ("parked", "background")] == [True, True]
        urgent.kill()
        read_until(background.stderr, "goes on")
    finish(box, background)
    box.assert_clean()


def test_a_free_card_is_taken_before_one_with_background_work(box):
    use_live_driver(box, 2)
    working(box, start_background(box))
    assert gpus_of(request(box, 1)) == "1"


def test_background_work_waits_behind_every_request_and_is_outside_the_caps(box):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", "[reserve]\nmax-jobs = 1\n")
    use_live_driver(box, 2)
    first = request(box, 1)
    background = request(box, 1, "--background")
    assert gpus_of(background) == "1"
    later, waiter = request(box, 1, "--background", "--priority=1000"), request(box, 1)
    assert [one["pid"] for one in queue(box)["waiters"]] == [waiter.pid, later.pid]
    first.kill()
    assert gpus_of(waiter) == "0"


@pytest.mark.parametrize(
    ("flags", "step", "load", "why"),
    [
        (["--mps=on"], "launch=1", "", "under MPS"),
        ([], "managed=1", "", "managed or shared"),
        ([], "launch=1", "memory=4300", "might not fit"),
    ],
)
def test_what_cannot_be_parked_runs_again(box, flags, step, load, why):
    background = start_background(box, "--no-wait", *flags, steps=[step, *WORK])
    working(box, background)
    box.set_load(load)
    urgent = box.start([GPUSEAT, "run", "--reserve=1", "--", CUDA_APP, LARGE, "say=in", "until=never"])
    assert urgent.stdout.readline() == "in\n"
    assert why in read_until(background.stderr, "will run again")
    read_until(background.stderr, "waits for")
    assert not json.loads(box.succeed("mps", "status", "--json"))["daemons"]
    urgent.kill()
    finish(box, background, "working\nfinished\n")
    box.assert_clean()


def test_a_job_that_is_displaced_again_and_again_has_not_failed(box):
    job = submit(
        box,
        "--background",
        "--wait=1m",
        "--on-end",
        "echo $GPUSEAT_END_STATE >> ends",
        "--",
        CUDA_APP,
        "managed=1",
        *WORK,
    )
    follower = submit(box, "--after", job, "--reserve=none", "--", "true")
    for times in range(1, 12):
        assert wait_until(lambda times=times: box.succeed("queue", "log", job).count("working") == times)
        box.succeed("run", "--reserve=1", "--", CUDA_APP, LARGE)
    box.release()
    box.succeed("queue", "wait", job, follower)
    box.assert_clean()
    assert (box.path / "ends").read_text() == "done\n"


def test_a_parked_job_goes_on_before_the_next_starts_and_can_be_cancelled(box):
    first, second = (submit(box, "--background", "--", CUDA_APP, *WORK) for _ in range(2))
    assert wait_until(lambda: "working" in box.succeed("queue", "log", first))
    box.succeed("run", "--reserve=1", "--", "true")
    assert wait_until(lambda: "goes on" in box.succeed("queue", "log", first))
    assert jobs(box)[second]["state"] == "waiting"
    urgent = request(box, 1)
    gpus_of(urgent)
    box.succeed("queue", "cancel", first)
    await_state(box, first, "cancelled")
    urgent.kill()
    box.release()
    box.succeed("queue", "wait", second)


@pytest.mark.parametrize("guard_too", [False, True])
def test_nothing_is_left_parked_when_its_gpuseat_is_killed(box, guard_too):
    background = start_background(box)
    working(box, background)
    urgent = request(box, 1)
    gpus_of(urgent)
    if guard_too:
        os.kill(guard_of(box, "--background"), signal.SIGKILL)
    background.kill()
    urgent.kill()
    box.assert_clean()


def test_a_parked_program_waits_for_its_memory_and_outlives_its_guards(box):
    background = start_background(box)
    app = working(box, background)
    urgent = request(box, 1)
    gpus_of(urgent)
    box.set_load("memory=5000")
    urgent.kill()
    for _ in range(2):
        assert wait_until(lambda: "needs 12128 MiB" in entry_of(box, background).get("reason", ""))
        os.kill(guard := guard_of(box, "--background"), signal.SIGKILL)
        assert wait_until(lambda guard=guard: guard not in box.processes())
    assert is_stopped(app)
    box.set_load("")
    finish(box, background)
    box.assert_clean()


@pytest.mark.parametrize(
    ("program", "steps", "flags"),
    [
        (CUDA_APP, [LARGE], ["--reserve=1"]),
        (CUDA_APP, ["by=libcuda.so.1", LARGE], ["--reserve=1"]),
        (FAKES / "linked-cuda-app", ["by=link", LARGE], ["--gpu-mem=13G"]),
    ],
)
def test_an_idle_holder_lends_its_card_until_its_next_call(box, program, steps, flags):
    notebook = start_notebook(box, *flags, "--lend-after=100ms", steps=steps, program=(GPUSEAT, program))
    assert wait_until(lambda: entry_of(box, notebook)["offered"])
    assert state_of(box, notebook.pid) == RUNNING, "nobody wants the card yet"
    # One who waits for the card cannot have it, and does not keep it from background work.
    waiter = request(box, 1)
    background = start_background(box)
    working(box, background)
    for _ in range(3):
        assert (state_of(box, notebook.pid), entry_of(box, notebook)["lent"]) == (IN_HOST_MEMORY, True)
        run_cell(notebook)
        read_until(background.stderr, "goes on")
    finish(box, background)
    assert wait_until(lambda: state_of(box, notebook.pid) == RUNNING), "it comes back when nobody borrows"
    assert notebook.communicate() == ("", "")
    assert gpus_of(waiter) == "0"


def test_a_holder_at_work_offers_nothing(box):
    """The second holder shows that the time has passed."""
    use_live_driver(box, 2)
    box.set_load("util=100", "")
    flags = ["--reserve=1", "--lend-after=100ms"]
    busy, idle = (start_notebook(box, *flags, f"--gpus={gpu}") for gpu in (0, 1))
    assert wait_until(lambda: entry_of(box, idle)["offered"])
    assert not entry_of(box, busy)["offered"]


@pytest.mark.parametrize(
    ("command", "load", "why"),
    [
        ([CUDA_APP, "managed=1"], "", "managed or shared"),
        ([CUDA_APP], "memory=99000000", "host memory"),
        (["sh", "-c", f'{CUDA_APP}; LD_LIBRARY_PATH={FAKES} exec {CUDA_APP} "$0"'], "", "past gpuseat's"),
    ],
)
def test_what_cannot_be_parked_safely_is_not_lent(box, command, load, why):
    flags = ["--reserve=1", "--lend-after=100ms"]
    box.set_load(load)
    notebook = start_notebook(box, *flags, steps=command[1:], program=(GPUSEAT, command[0]))
    background = start_background(box)
    assert why in read_until(notebook.stderr, "is not lent")
    run_cell(notebook)
    assert wait_until(lambda: "held by" in (entry_of(box, background) or {}).get("reason", ""))


@unless_sanitized
def test_a_program_with_a_thread_of_nccl_is_not_lent(box):
    script = (
        "import ctypes, threading, time; named = threading.Event()\n"
        "def watch(): ctypes.CDLL(None).prctl(15, b'pt_nccl_watchdg'); named.set(); time.sleep(600)\n"
        "threading.Thread(target=watch).start()\n"
        "named.wait(); ctypes.CDLL('libcuda.so.1').cuInit(0)"
    )
    holder = box.start([GPUSEAT, "run", "--reserve=1", "--lend-after=100ms", "--", *PYTHON, script])
    assert "NCCL" in read_until(holder.stderr, "is not lent")


@pytest.mark.parametrize("victim", ["--lend-after", "--background"])
def test_a_lender_comes_back_though_a_guard_is_killed(box, victim):
    notebook = start_notebook(box)
    background = start_background(box)
    working(box, background)
    os.kill(guard_of(box, victim), signal.SIGKILL)
    run_cell(notebook)
    assert notebook.communicate()[0] == ""
    finish(box, background)
    box.assert_clean()


def test_a_lender_waits_for_room_if_nobody_is_left_to_move_the_borrower(box):
    notebook = start_notebook(box)
    background = start_background(box)
    working(box, background)
    guard = guard_of(box, "--background")
    for pid in (parent_of(guard), guard):
        os.kill(pid, signal.SIGKILL)
    send_cell(notebook)
    read_until(notebook.stderr, "waits for the memory")
    assert state_of(box, notebook.pid) == IN_HOST_MEMORY
    finish(box, background)
    assert notebook.stdout.readline() == "done\n"


def test_the_file_of_a_lender_that_keeps_waking_stays_small(box):
    notebook = start_notebook(box, "--reserve=1", "--lend-after=1ms")
    path = box.path / f"reserve/gpuseat-request-{entry_of(box, notebook)['id']}"
    with path.open("a") as file:
        file.write("padding " + "x" * 20000 + "\n")
    assert wait_until(lambda: run_cell(notebook) or path.stat().st_size < 10000)
    assert_refused(attempt(box, 1), "held by")
    box.succeed("queue", "cancel", "--all")
    box.assert_clean()


@needs_root
def test_the_sites_default_lends_across_users_and_the_hours_are_shown(box):
    program = (install_for_users(box), "./cuda-app")
    box.env["GPUSEAT_SITE"] = box.write("site.toml", '[reserve]\nlend-after = "100ms"\n')
    notebook = start_notebook(box, "--reserve=1", program=program, **as_user(USERS[0]))
    background = start_background(box, program=program, **as_user(USERS[1]))
    working(box, background)
    assert {"lends", "background"} <= set(box.succeed("queue").split())
    assert f"lent by {USERS[0]} while idle" in box.succeed("top", "--once")
    series = box.succeed("top", "--once", "--prometheus", "-").splitlines()
    assert {f'gpuseat_gpu_{name}_ratio{{gpu="0"}} 1' for name in ("lent", "background", "reserved")} <= set(
        series
    )
    run_cell(notebook)
    notebook.communicate()
    finish(box, background)
    box.assert_clean()
    rows = {row["user"]: row for row in json.loads(box.succeed("usage", "--json"))["rows"]}
    lender, borrower = (rows[str(user)] for user in USERS[:2])
    assert 0 == lender["background_hours"] < lender["lent_hours"] < lender["gpu_hours"]
    assert 0 == borrower["lent_hours"] < borrower["background_hours"] == borrower["gpu_hours"]
    assert "IN BACKGROUND" in box.succeed("usage")


KERNEL = """
import ctypes, sys, warnings, gpuseat
warnings.simplefilter("ignore")
held = gpuseat.reserve({}, lend_after=0.1)
cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not cuda.cuCtxSetCurrent(context)
assert not cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(12000 << 20))
for line in sys.stdin:
    if line == "release\\n":
        held.release()
    assert not cuda.cuCtxGetDevice(ctypes.byref(ctypes.c_int()))
    print("done", flush=True)
"""


@unless_sanitized
@pytest.mark.parametrize("amount", ["1", "gpu_mem='13G'"])
def test_python_lends_and_is_not_left_parked_by_its_release(box, amount):
    box.env["PYTHONPATH"] = str(BUILD / "python")
    kernel = box.start([*PYTHON, KERNEL.format(amount)], stdin=subprocess.PIPE)
    run_cell(kernel)
    background = start_background(box)
    working(box, background)
    run_cell(kernel)
    read_until(background.stderr, "goes on")
    assert state_of(box, kernel.pid) == IN_HOST_MEMORY
    kernel.stdin.write("release")
    run_cell(kernel)
    kernel.communicate()
    finish(box, background)
    late = box.call([*PYTHON, "import ctypes; ctypes.CDLL('libcuda.so.1')" + KERNEL.format(amount)])
    assert "loaded already" in late.stderr


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["run", "--lend-after=1m"], "without a GPU"),
        (["run", "--reserve=1", "--lend-after=soon"], "soon"),
        (["run", "--background", "--lend-after=1m"], "background"),
        (["run", "--background", "--reserve=none"], "--background"),
        (["run", "--reserve=1/2", "--lend-after=1m"], "--mps off"),
        (["run", "--reserve=1", "--interpose=off", "--lend-after=1m"], "would not be seen"),
        (["submit", "--reserve=none", "--background"], "without a GPU"),
    ],
)
def test_what_cannot_work_is_refused(box, arguments, word):
    assert_refused(box.gpuseat(*arguments, "--", "true"), word)


def test_a_default_gives_way_where_lending_cannot_work_and_a_bad_one_is_named(box):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", '[reserve]\nlend-after = "1m"\n')
    for flags, status in [
        (["--reserve=1"], 0),
        (["--reserve=1/2"], 1),
        (["--reserve=1", "--lend-after=never"], 1),
    ]:
        assert box.gpuseat("run", *flags, "--", "printenv", "GPUSEAT_SEAT_GATE").returncode == status
    box.write("site.toml", '[reserve]\nlend-after = "soon"\n')
    assert_refused(attempt(box, 1), "line 2")


@needs_root
@pytest.mark.parametrize("mishaps", ["clean", "kill_a_guard"])
def test_a_storm_with_background_work_and_lending(box, mishaps):
    launches = int(os.environ.get("GPUSEAT_TEST_CONTEST", 300)) // 2
    contest = Contest(box, mishaps, seed=1, with_lending=True).run(launches)
    box.assert_clean()
    print(dict(contest.counts), json.loads(box.succeed("usage", "--json"))["total"])
    # A cleaner may remove the library's links at the very moment at which a program loads it.
    excuse = "CUDA error: failed (-1)" if mishaps == "clean" else "queues for the GPUs was killed"
    assert [one for one in contest.failures if excuse not in one[2]] == []
    assert len(contest.failures) <= contest.counts["mishaps"]
    assert min(contest.counts[name] for name in ("killed", "stopped", "mishaps")) > 0
