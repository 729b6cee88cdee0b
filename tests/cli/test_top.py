import csv
import json
import os
import pwd
import shutil

import make_node
import pytest
from reservations import entry_of, needs_root, request
from sandbox import (
    FAKES,
    FULL_LOAD,
    GPUSEAT,
    SMALL_LOAD,
    as_rank,
    assert_refused,
    cards,
    needs_two_cpus,
    wait_until,
)
from terminal import Terminal

QUICK = ["--interval", "0.12"]


def sample(box, *flags, **options):
    return json.loads(box.succeed("top", "--once", "--json", *QUICK, *flags, **options))


def test_every_metric_comes_from_its_own_counter(box):
    box.use_driver(2)
    box.set_load(SMALL_LOAD + " slowed=68", FULL_LOAD)
    first, second = sample(box)["gpus"]
    expected = {
        "uuid": make_node.gpu_uuid(0), "utilisation_percent": 91, "sm_percent": 21, "occupancy_percent": 1,
        "fp32_percent": 5, "fp64_percent": 2, "tensor_percent": 3, "bandwidth_percent": 4,
        "pcie_in_mib_per_s": 30, "pcie_out_mib_per_s": 10, "memory_used_mib": 600, "memory_total_mib": 16384,
        "power_w": 120, "power_limit_w": 700, "throttled_power_percent": 100, "throttled_heat_percent": 100,
        "throttled_hardware_percent": 0, "problem": None, "processes": [],
    }  # fmt: skip
    assert {key: first[key] for key in expected} == expected
    assert second["sm_percent"] == 97


@needs_two_cpus
def test_processes_show_rank_cores_place_memory_and_mps(box):
    box.use_two_sockets()
    near = box.start_sleeper("near", {0}, {"GPUSEAT_SEAT_INDEX": "3"})
    far = box.start_sleeper("far", {1}, as_rank(5, 8))
    loose = box.start_sleeper("loose", {0, 1})
    server = box.start_sleeper("nvidia-cuda-mps-server", {0}, as_rank(0, 8))
    box.set_load(
        f"client={near.pid}:518 process={near.pid}:518 client={far.pid}:7 process={loose.pid}:? "
        f"process={server.pid}:30"
    )
    gpu = sample(box)["gpus"][0]
    keys = ("name", "local_rank", "cpus", "place", "memory_mib", "mps")
    assert [tuple(process[key] for key in keys) for process in gpu["processes"]] == [
        ("loose", None, "0-1", "mixed", None, "no"),
        ("near", 3, "0", "near", 518, "client"),
        ("far", 5, "1", "far", 7, "client"),
        ("nvidia-cuda-mps", None, "0", "near", 30, "server"),
    ]
    assert (gpu["process_count"], gpu["mps_client_count"]) == (3, 2)
    assert "time-sliced: 2 take turns" in box.succeed("top", "--once", *QUICK)


@pytest.mark.parametrize(
    ("env", "state", "reason"),
    [
        (cards(1, capability=80), "", "this card does not offer it"),
        (cards(1), "gpm=4", "does not permit it"),
    ],
)
def test_without_gpm_it_says_that_it_has_only_utilisation(box, env, state, reason):
    box.set_load(f"{SMALL_LOAD} {state}")
    gpu = sample(box, env=env)["gpus"][0]
    assert (gpu["utilisation_percent"], gpu["sm_percent"], gpu["pcie_in_mib_per_s"]) == (91, None, 2)
    assert "only plain utilisation" in gpu["problem"]
    assert reason in gpu["problem"]
    assert "SMs busy       -" in box.succeed("top", *QUICK, env=env)


@pytest.mark.parametrize("value", ["-1", "nan"])
def test_a_metric_that_the_card_lacks_is_unknown(box, value):
    box.use_driver(1)
    box.set_load(f"gpm11={value} gpm2=50")
    gpu = sample(box)["gpus"][0]
    assert (gpu["fp64_percent"], gpu["fp32_percent"], gpu["sm_percent"]) == (None, 0, 50)


def test_an_old_driver_gives_what_it_has(box):
    gpu = sample(box, env=cards(1) | {"LD_LIBRARY_PATH": str(FAKES / "old")})["gpus"][0]
    assert (gpu["memory_used_mib"], gpu["utilisation_percent"], gpu["processes"]) == (2048, None, None)
    assert "too old" in gpu["problem"]


def test_no_driver_and_no_gpu_give_a_reason(box):
    gpu = sample(box)["gpus"][0]
    assert gpu["sm_percent"] is None
    assert "not loaded" in gpu["problem"]
    box.use_gpus(0)
    assert "this node has no GPU" in sample(box)["nodes"][0]["problem"]
    assert "this node has no GPU" in box.succeed("top", *QUICK)


def test_mig_instances_are_read_one_by_one(box):
    box.write("load", f"MIG-1{make_node.gpu_uuid(0)[5:]} gpm2=40")
    gpus = sample(box, env=cards(1, instances=2))["gpus"]
    assert [(gpu["sm_percent"], gpu["utilisation_percent"]) for gpu in gpus] == [(0, None), (40, None)]


def test_a_gpu_and_a_process_that_vanish_leave_the_rest(box):
    box.use_driver(2)
    app = box.start_sleeper()
    box.set_load(SMALL_LOAD, f"{FULL_LOAD} process={app.pid}:5")
    top = box.start([GPUSEAT, "top", "--json", *QUICK])
    assert json.loads(top.stdout.readline())["gpus"][1]["processes"][0]["name"] == "app"
    app.kill()
    app.wait()
    box.set_load("lost=1", f"{FULL_LOAD} process={app.pid}:5")
    lost, sound = next(gpus for line in top.stdout if (gpus := json.loads(line)["gpus"])[0]["problem"])
    assert (lost["problem"], lost["sm_percent"]) == ("the GPU no longer answers", None)
    assert (sound["sm_percent"], sound["processes"][0]["name"]) == (97, None)


def test_more_processes_than_the_first_list_holds(box):
    box.use_driver(1)
    box.set_load(" ".join(f"process={5000000 + i}:1" for i in range(100)))
    assert sample(box)["gpus"][0]["process_count"] == 100


def test_a_job_sees_its_gpus_and_a_workstation_all(box):
    box.use_driver(3)

    def shown(*flags, **env):
        return [gpu["index"] for gpu in sample(box, *flags, env=env)["gpus"]]

    assert shown(CUDA_VISIBLE_DEVICES="2") == [0, 1, 2]
    assert shown(CUDA_VISIBLE_DEVICES="2", PBS_JOBID="7.server") == [2]
    assert shown("--exclude-gpus", "1") == [0, 2]


def test_names_stay_text(box):
    box.use_driver(1)
    app = box.start_sleeper('=1,"\x1b[2J\u009b\udcff')
    box.set_load(f"process={app.pid}:5 gpm11=-1")
    assert '=1,"?[2J?\ufffd' in box.succeed("top", "--once", *QUICK)
    rows = list(csv.DictReader(box.succeed("top", "--csv", "--count=2", *QUICK).splitlines()))
    assert [(row["programs"], row["fp64_percent"]) for row in rows] == [("'=1,\"?[2J?\ufffd", "")] * 2


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--interval=0"], "0.1"),
        (["--interval=soon"], "soon"),
        (["--json", "--csv"], "both"),
        (["--job=1;id"], "job's number"),
        (["--share=50"], "not an option"),
    ],
)
def test_bad_options(box, flags, word):
    assert_refused(box.gpuseat("top", *flags), word)


def test_job_without_slurm(box):
    box.without_mps()
    assert_refused(box.gpuseat("top", "--job=1"), "needs Slurm")


def test_the_live_view_follows_load_size_and_keys(box):
    box.use_driver(2)
    app = box.start_sleeper("\x1b]0;x\x07app")
    box.set_load(f"{SMALL_LOAD} process={app.pid}:518", "slowed=4")
    terminal = Terminal(box, [GPUSEAT, "top", *QUICK])
    terminal.wait_for("SMs busy     21% ▂▂▂", "?]0;x?app", "throttled by its power limit", "q: quit")
    box.set_load(FULL_LOAD, "")
    terminal.wait_for("SMs busy     97%", "▂██", "no processes", without="throttled")

    terminal.resize(34, 50)
    narrow = terminal.wait_for("\n  tensor        0%", "\n  PCIe in 0 MiB/s")
    assert narrow.count("SMs busy") == 2
    terminal.resize(100, 9)
    terminal.wait_for("GPU  SMS  OCC", "c: details")
    terminal.press("c")
    terminal.wait_for("scroll (1-8 of", without="GPU 1")
    terminal.press("NPage", "NPage")
    terminal.wait_for("GPU 1")
    terminal.resize(3, 2)
    terminal.resize(100, 40)
    terminal.wait_for("GPU 0", "GPU 1")
    terminal.press("q")
    terminal.wait_for("status=0", " icanon", " echo ", without="SMs busy")


def test_an_interrupt_gives_the_terminal_back_and_ascii_will_do(box):
    box.use_driver(1)
    box.set_load(FULL_LOAD)
    terminal = Terminal(box, ["env", "LC_ALL=C", GPUSEAT, "top", *QUICK])
    terminal.wait_for("97% ###")
    box.call(["kill", "-INT", *[pid for pid, name in box.processes().items() if name == "gpuseat"]])
    terminal.wait_for("status=0", " icanon", " echo ")


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_a_simple_terminal_gets_one_sample(box, kind):
    box.use_driver(1)
    Terminal(box, ["env", f"TERM={kind}", GPUSEAT, "top", *QUICK], rows=50).wait_for("SMs busy", "status=0")


def test_holders_waiters_and_the_two_marks(box):
    box.use_driver(4)
    working, idle = request(box, 1, "--gpus=0"), request(box, "1/4", "--gpus=1", "--time-limit=2h")
    request(box, 1, "--gpus=0,1")
    outsider, desktop = box.start_sleeper("solver"), box.start_sleeper("Xorg")
    box.set_load(
        f"{FULL_LOAD} process={working.pid}:5", "", f"process={outsider.pid}:5", f"process={desktop.pid}:5"
    )
    found = sample(box)
    (waiter,) = found["nodes"][0]["waiters"]
    user = pwd.getpwuid(os.geteuid()).pw_name
    assert [
        (
            [(one["pid"], one["gpus"]) for one in gpu["holders"]],
            gpu["waiters"],
            gpu["reserved_but_idle"],
            gpu["used_but_not_reserved"],
        )
        for gpu in found["gpus"]
    ] == [
        ([(working.pid, 1)], [waiter["id"]], False, False),
        ([(idle.pid, 0.25)], [waiter["id"]], True, False),
        ([], [], False, True),
        ([], [], False, False),
    ]
    assert found["gpus"][0]["processes"][0]["job"] == entry_of(box, working)["id"]
    process = found["gpus"][2]["processes"][0]
    assert (process["user"], process["command"]) == (user, f"{box.path}/solver 600")
    assert 0 <= process["seconds"] < 600

    text = box.succeed("top", *QUICK)
    for words in [
        f"1/4 of a GPU reserved by {user} for",
        "of 2",
        "reserved but idle",
        f"used but not reserved, by {user}",
        "solver 600",
        f"wanted by {user}",
        waiter["reason"][:20],
    ]:
        assert words in text
    rows = list(csv.DictReader(box.succeed("top", "--csv", "--once", *QUICK).splitlines()))
    assert [rows[1][key] for key in ("users", "holders", "waiters", "reserved_but_idle")] == [
        "",
        user,
        "1",
        "true",
    ]
    Terminal(box, [GPUSEAT, "top", *QUICK]).wait_for(
        "HOLDERS", "GPU 1: reserved but idle", "GPU 2: used but", "WAITING"
    )


@needs_root
def test_another_user_on_a_reserved_card_is_marked_and_all_can_see_it(box):
    box.use_driver(1)
    holder = request(box, 1)
    intruder = box.start(["sleep", 600], user=65534)
    box.set_load(f"{FULL_LOAD} process={holder.pid}:5 process={intruder.pid}:5")
    for path in (box.path, box.path / "reserve"):
        path.chmod(0o755)
    copy = shutil.copy(GPUSEAT, box.path)
    shutil.copy(FAKES / "libnvidia-ml.so.1", box.path)
    seen = box.call([copy, "top", "--once", "--json", *QUICK], {"LD_LIBRARY_PATH": str(box.path)}, user=12345)
    (gpu,) = json.loads(seen.stdout)["gpus"]
    assert {process["user"]: process["unreserved"] for process in gpu["processes"]} == {
        "root": False,
        "nobody": True,
    }


def test_a_busy_process_shows_its_cpu_and_a_bad_ledger_hides_no_gpu(box):
    box.use_driver(1)
    spinner = box.start(["sh", "-c", "while :; do :; done"])
    box.set_load(f"process={spinner.pid}:5")
    box.write("reserve", "not a directory")
    top = box.start([GPUSEAT, "top", "--json", *QUICK])
    busy = next(one for one in map(json.loads, top.stdout) if one["gpus"][0]["processes"][0]["cpu_percent"])
    assert busy["gpus"][0]["processes"][0]["cpu_percent"] < 130
    assert "reservations are not shown" in busy["nodes"][0]["ledger_problem"]
    assert not busy["gpus"][0]["used_but_not_reserved"]


@pytest.mark.parametrize("ending", ["signal", "removal"])
def test_recording_whatever_runs(box, ending):
    box.use_driver(2)
    box.set_load(f"{SMALL_LOAD} process={box.start_sleeper().pid}:5", "")
    top = box.start([GPUSEAT, "top", "--record=node", *QUICK])
    (file,) = wait_until(lambda: list(box.path.glob("node/*")))
    assert wait_until(lambda: file.read_text().count("sample") > 24)
    if ending == "signal":
        top.terminate()
    brief = box.succeed("report", "--brief", "node")
    assert "GPU 0: utilisation 91%, SMs busy 21%, peak memory 600 MiB of 16.0 GiB\n" in brief
    assert "GPU 1 was never used" in brief and "Try: gpuseat tune -- PROGRAM\n" in brief
    assert list(file.parent.iterdir()) == [file]
    if ending == "removal":
        file.unlink()
    assert top.wait(60) == 0
