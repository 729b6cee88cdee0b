"""Parts of a card keep to their memory, and share no fate with other programs."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from sandbox import APP, CUDA_APP, GPUSEAT, cards, reports, wait_until
from terminal import Terminal

CONTEXT = 528  # MiB, as the library reckons it for an H100
LIMIT = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"


@pytest.fixture(autouse=True)
def one_card(box):
    box.use_driver(1)
    box.env["FAKE_CUDA_CARDS"] = str(box.path)


def in_part(box, *words):
    return box.succeed("run", "--gpu-mem=4G", *words).splitlines()


def server_of(box, flags, program=APP, *arguments):
    process = box.start([GPUSEAT, "run", *flags.split(), "--", *program, *arguments, "until=go"])
    return json.loads(process.stdout.readline())["server"]


def test_only_fractions_of_the_same_program_share_a_server(box):
    other = [*APP[:-1], shutil.copy(APP[-1], box.path / "other.py")]
    first = server_of(box, "--reserve=1/8")
    assert server_of(box, "--reserve=1/8", ["timeout", "600", *APP], "seed=2") == first
    assert server_of(box, "--reserve=1/8", other) not in (first, None)
    assert server_of(box, "--gpu-mem=1G") is None
    common = server_of(box, "--gpu-mem=1G --mps=on")
    assert server_of(box, "--reserve=1/8 --mps=on", other) == common not in (first, None)


@pytest.mark.parametrize("inside", ["-n2", f"-- {GPUSEAT} run -n2"])
def test_the_ranks_of_one_part_have_a_server_to_themselves(box, inside):
    servers = {server_of(box, f"--gpu-mem=2G {inside}") for _ in range(2)}
    assert len(servers - {None}) == 2


def test_a_card_in_exclusive_mode_has_one_server_for_all_parts(box):
    box.env |= cards(1, mode=3)
    assert server_of(box, "--reserve=1/4") == server_of(box, "--gpu-mem=2G") is not None


@pytest.mark.parametrize("flag", ["--reserve=1/4", "--mps=on"])
def test_a_signal_to_a_launch_with_neighbours_cancels_its_work_first(box, flag):
    process, report = box.start_app(flag)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert box.terminated() == [report["pid"]]


def start_client(box, flag, *steps):
    """Returns gpuseat's process and the program's pid."""
    script = f"echo $$; exec {CUDA_APP} {' '.join(steps)} say=ready launch-until=never"
    process = box.start([GPUSEAT, "run", *flag.split(), "--", "sh", "-c", script])
    pid = int(process.stdout.readline())
    assert process.stdout.readline() == "ready\n"
    return process, pid


@pytest.mark.parametrize("flag", ["--reserve=1/4", "--mps=on"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_so_does_a_signal_that_goes_straight_to_the_program(box, flag, number):
    process, pid = start_client(box, flag)
    os.kill(pid, number)
    assert process.wait(60) == 128 + number
    assert set(box.terminated()) == {pid}


def test_so_does_ctrl_c(box):
    terminal = Terminal(box, [GPUSEAT, "run", "--reserve=1/4", "--", CUDA_APP, "say=ready", "until=never"])
    terminal.wait_for("ready")
    terminal.press("C-c")
    assert wait_until(box.terminated)
    assert wait_until(lambda: not os.path.exists(f"/proc/{box.terminated()[0]}"))


def test_a_program_does_not_come_to_catch_its_warning(box):
    _, pid = start_client(box, "--reserve=1/4 --warn-signal=INT")
    caught = int(re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)
    assert [caught >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM)] == [0, 1]


@pytest.mark.parametrize("kind", ["alloc", "async", "map"])
def test_a_part_is_the_size_of_the_card(box, kind):
    steps = ["info", f"{kind}=3000", "info", "try=1000", "free", "try=1000", "reset", "info"]
    empty, full = (f"{4096 - CONTEXT - used} 4096 4096" for used in (0, 3000))
    assert in_part(box, "--", CUDA_APP, *steps) == [empty, full, "2", "0", empty]


def test_its_processes_share_it_and_a_killed_ones_memory_is_free(box):
    script = f"""mkfifo ready; {CUDA_APP} alloc=2000 say=ready until=never > ready & read word < ready
        {CUDA_APP} try=1500 try=1000; kill -9 $!; wait; {CUDA_APP} try=3500"""
    assert in_part(box, "--", "sh", "-c", script) == ["2", "0", "0"]


def test_another_parts_memory_does_not_count(box):
    other = box.start([GPUSEAT, "run", "--gpu-mem=4G", "--", CUDA_APP, "alloc=3500", "say=ready", "until=go"])
    assert other.stdout.readline() == "ready\n"
    assert in_part(box, "--", CUDA_APP, "try=3500") == ["0"]


def test_copies_divide_it_and_a_seat_inside_keeps_it(box):
    assert [line.split()[1] for line in in_part(box, "-n2", "--", CUDA_APP, "info")] == ["2048"] * 2
    assert in_part(box, "--", GPUSEAT, "run", "--", CUDA_APP, "info")[0].split()[1] == "4096"


def test_a_job_with_a_parts_variables_is_not_held_to_that_part(box):
    [limit] = in_part(box, "--", "printenv", "GPUSEAT_SEAT_MEMORY")
    job = box.succeed(
        "submit", "--reserve=1", "--", CUDA_APP, "info", env={"GPUSEAT_SEAT_MEMORY": limit}
    ).strip()
    box.succeed("queue", "wait", job)
    assert "16384 16384 16384" in box.succeed("queue", "log", job)


@pytest.mark.parametrize("flag", ["--interpose=off", "--program=container"])
def test_where_the_library_is_left_out_mps_holds_the_part(box, flag):
    [report] = reports(box.succeed("run", "--gpu-mem=4G", flag, "--", *APP))
    assert (report["state"], report["env"][LIMIT]) == ("ACTIVE", "0=4G")
    box.without_mps()
    assert "memory limit" in box.gpuseat("run", "--gpu-mem=4G", flag, "--", "/bin/true").stderr


def test_with_unified_memory_the_machines_stands_in(box):
    box.set_load("unified=1")
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    limit = box.succeed("run", "--reserve=1/4", "--", "printenv", "GPUSEAT_SEAT_MEMORY")
    assert int(limit.split(":")[0]) == pytest.approx(machine / 4, abs=1)
    assert 'gpuseat_gpu_up{gpu="0"} 1' in box.succeed("top", "--prometheus", "-")
