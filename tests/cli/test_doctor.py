"""For each finding, a planted case that raises it and a sound one, as like it as can be, that does not."""

import json
import os
import re
import signal

import make_node
import pytest
from sandbox import CONTROL, as_rank, cards, needs_two_cpus, wait_until

SHARE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
PIPE = "CUDA_MPS_PIPE_DIRECTORY"


def findings(box, *flags, **env):
    """Those above a note, by id."""
    result = box.gpuseat("doctor", "--json", *flags, env=env)
    found = json.loads(result.stdout)
    assert found["schema"] == 1
    assert all(one["evidence"] and one["remedy"] for one in found["findings"])
    assert result.returncode == any(one["severity"] == "error" for one in found["findings"])
    return {one["id"]: one["severity"] for one in found["findings"] if one["severity"] != "note"}


@pytest.fixture
def node(box):
    box.use_node(make_node.Node(2, 1, 32, 1, make_node.on(make_node.H100, [0, 1])))
    return box


@pytest.fixture
def live(box):
    """No file stands for this node, which has a card if the stand-in driver says so."""
    del box.env["GPUSEAT_TOPOLOGY"]
    return box


@pytest.mark.parametrize(
    ("found", "planted", "sound"),
    [
        ({"no-gpu": "warning"}, "CUDA_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES=1"),
        ({"bad-gpu-mask": "error"}, "CUDA_VISIBLE_DEVICES=2", "CUDA_VISIBLE_DEVICES=1"),
        ({"bad-gpu-mask": "error"}, "CUDA_VISIBLE_DEVICES=0,x", "CUDA_VISIBLE_DEVICES=1,0"),
        ({"unsafe-share": "error"}, f"{SHARE}=33", f"{SHARE}=25"),
        ({"unsafe-share": "error"}, f"{SHARE}=lots", f"{SHARE}=100"),
        ({"unsafe-share": "error"}, "GPUSEAT_SHARE=66", "GPUSEAT_SHARE=50"),
        ({"mps-unreachable": "warning"}, f"{PIPE}=/nonexistent", f"{PIPE}=/dev/null"),
        ({"time-sliced": "warning"}, "-n4 --mps=off", "-n4"),
        ({"crowded-gpu": "warning"}, "-n2 --map-gpu=0", "-n2 --map-gpu=1,0"),
        ({"far-cores": "warning"}, "--cpus=0-7", "--cpus=0-7,32"),
        ({"far-cores": "warning"}, "--cpus=0-7 -n2", "--cpus=0-7 -n2 --gpus=0"),
        ({"shared-cores": "warning"}, "--cpus=0,32 -n4", "--cpus=0,1,32,33 -n4"),
        ({"too-many-threads": "warning"}, "OMP_NUM_THREADS=65", "OMP_NUM_THREADS=64"),
        ({"too-many-threads": "warning"}, "OMP_NUM_THREADS=9 -n8", "OMP_NUM_THREADS=8 -n8"),
        ({"too-many-clients": "warning"}, "-n49 --gpus=0 --cpus=0-63", "-n16 --gpus=0 --cpus=0-31"),
        ({"too-many-clients": "warning"}, "-n26 --connections=8", "-n24 --connections=8"),
        ({"cannot-seat": "error"}, "--gpus-per-rank=3", "--gpus-per-rank=2"),
        ({"cannot-seat": "error"}, "OMPI_COMM_WORLD_LOCAL_RANK=1", "SLURM_LOCALID=0"),
    ],
)
def test_from_variables_and_flags(node, found, planted, sound):
    def examine(words):
        flags = [word for word in words.split() if word.startswith("-")]
        return findings(node, *flags, **dict(word.split("=") for word in words.split() if word not in flags))

    assert examine(planted).items() >= found.items()
    assert set(examine(planted)) - set(found) <= {"far-cores"}
    assert examine(sound) == {}


def test_what_this_machine_lacks_is_only_a_note_for_a_described_node(node):
    node.without_mps()
    assert findings(node, "-n8") == {}
    assert findings(node, **{PIPE: str(node.path)}) == {"mps-unreachable": "warning"}
    text = node.succeed("doctor")
    assert "note: mps-missing" in text
    assert "note: no-driver" in text
    assert text.endswith("nothing is wrong.\n")


def test_no_card_and_no_mps(live):
    assert findings(live, FAKE_NVML="") == {"no-gpu": "warning"}
    assert findings(live, FAKE_NVML="", CUDA_VISIBLE_DEVICES="0") == {
        "no-gpu": "warning",
        "bad-gpu-mask": "error",
    }
    assert findings(live, **cards(1)) == {}
    live.without_mps()
    assert findings(live, **cards(1)) == {"mps-missing": "warning"}


def test_driver_mismatch(live):
    assert findings(live, FAKE_NVML="mismatch")["driver-mismatch"] == "error"
    live.env |= cards(1)
    for name in (
        "old/lib64/libcudart.so.12",
        "new/lib64/libcudart.so.13",
        "stubs/libcuda.so.1",
        "compat/libcuda.so.1",
    ):
        live.write(name, "")
    path = live.env["LD_LIBRARY_PATH"]
    assert findings(live, CUDA_HOME="old") == {}
    assert findings(live, CUDA_HOME="new") == {"driver-mismatch": "warning"}
    assert findings(live, CUDA_HOME="new", LD_LIBRARY_PATH=f"compat:{path}") == {}
    assert findings(live, LD_LIBRARY_PATH=f"stubs:{path}") == {"driver-mismatch": "error"}


def test_compute_modes(node):
    exclusive = cards(2, mode=3)
    assert findings(node, "-n4", **exclusive) == {}
    assert "note: exclusive-mode" in node.succeed("doctor", env=exclusive)
    assert findings(node, "--mps=off", **exclusive) == {"exclusive-mode": "warning"}
    assert findings(node, "-n4", "--mps=off", **exclusive) == {"exclusive-mode": "error"}
    assert "exclusive-mode" not in node.succeed("doctor", env=cards(2))
    assert findings(node, **cards(2, mode=2))["prohibited-mode"] == "warning"


def test_ambiguous_order(node):
    unlike = {"FAKE_NVML": cards(2)["FAKE_NVML"].replace("2330", "20b0", 1), "CUDA_VISIBLE_DEVICES": "1"}
    assert findings(node, **unlike) == {"ambiguous-order": "warning"}
    assert findings(node, **unlike, CUDA_DEVICE_ORDER="PCI_BUS_ID") == {}


def test_a_live_daemon_and_its_share(node):
    (node.path / "pipe").mkdir()
    env = {PIPE: str(node.path / "pipe")}
    node.call([CONTROL, "-d"], env, stdout=None, stderr=None)
    assert wait_until(lambda: findings(node, **env) == {})
    node.call([CONTROL], env, "set_default_active_thread_percentage 33\n")
    assert findings(node, **env) == {"unsafe-share": "error"}


def test_leftovers_of_a_killed_keeper(box):
    app, _ = box.start_app("--mps=on")
    assert findings(box) == {}
    for pid in sorted(box.processes(), key=lambda pid: pid == app.pid):
        os.kill(pid, signal.SIGKILL)
    assert wait_until(lambda: findings(box) == {"mps-stale": "warning"})
    box.succeed("mps", "stop")
    assert findings(box) == {}


@needs_two_cpus
@pytest.mark.parametrize(
    ("ids", "processes"),
    [
        ("", ["0 0 process", "1 1 process OMP_NUM_THREADS=1"]),
        ("", ["0 01 client", "1 01 client"]),
        ("crowded-gpu time-sliced", ["0 01 process", "0 01 process"]),
        ("crowded-gpu", ["0 01 client", "0 01 client"]),
        ("far-cores", ["0 1 process", "1 0 process"]),
        ("shared-cores", ["0 0 client", "0 0 client", "1 1 process"]),
        ("too-many-threads", ["0 0 process OMP_NUM_THREADS=4", "1 1 process"]),
        ("unsafe-share", [f"0 0 client {SHARE}=33", "1 1 process"]),
    ],
)
def test_running_processes(box, ids, processes):
    box.use_two_sockets()
    states = ["", ""]
    for gpu, cpus, role, *env in map(str.split, processes):
        app = box.start_sleeper(cpus=map(int, cpus), env=dict(entry.split("=") for entry in env))
        states[int(gpu)] += f" {role}={app.pid}:500"
    box.set_load(*states)
    assert sorted(findings(box)) == ids.split()


def test_a_server_at_its_limit(box):
    box.use_driver(1)
    for clients, found in [(47, {}), (48, {"too-many-clients": "warning"})]:
        box.set_load(" ".join(f"client={5000000 + i}:1" for i in range(clients)))
        assert findings(box) == found


def test_a_broken_record_is_named(box):
    box.use_driver(1)
    box.write(".config/gpuseat/shares/x.toml", "verified = 13")
    assert findings(box) == {"node-data": "warning"}


def test_the_capture_is_a_topology_with_the_variables_and_no_secret(node):
    xml = (node.path / "node.xml").read_text()
    infos = '<info name="DMIBoardSerial" value="hush"/><info name="HostName" value="hush"/>\n'
    node.write("node.xml", xml.replace('<object type="Package"', infos + '<object type="Package"', 1))
    secrets = dict.fromkeys(
        ["SLURM_JWT", "GPUSEAT_TOKEN", "CUDA_KEY", "PMIX_NAMESPACE", "AWS_SECRET"], "hush"
    )
    env = secrets | as_rank(0, 1) | {"CUDA_VISIBLE_DEVICES": "1", "OMP_PLACES": '"--><'}
    node.succeed("doctor", "--capture", "bug.xml", env=env)
    captured = (node.path / "bug.xml").read_text()
    assert "hush" not in captured
    assert "CUDA_VISIBLE_DEVICES=1" in captured
    assert "OMPI_COMM_WORLD_LOCAL_SIZE=1" in captured
    assert node.plan("-n4", "--topology=bug.xml") == node.plan("-n4")


def test_the_capture_of_this_machine_has_no_host_name(live):
    live.succeed("doctor", "--capture", "bug.xml")
    assert f'"{os.uname().nodename}"' not in (live.path / "bug.xml").read_text()
    assert live.plan("--topology=bug.xml")["seats"][0]["cpus"]


def test_a_lost_card_is_an_error_and_the_remedy_leaves_it_out(box):
    box.use_driver(2)
    box.set_load("", "lost=1")
    assert findings(box) == {"gpu-lost": "error"}
    flags = box.gpuseat("doctor").stdout.split("until it is back pass ")[1].split()[:2]
    assert box.succeed("run", *flags, "--", "printenv", "GPUSEAT_SEAT_GPUS") == "0\n"


@pytest.mark.parametrize("choice", [0, 1])
def test_the_remedies_for_time_slicing_work(box, choice):
    box.use_driver(1)
    box.set_load(" ".join(f"process={box.start_sleeper().pid}:500" for _ in range(2)))
    found = json.loads(box.succeed("doctor", "--json"))["findings"]
    remedy = next(one["remedy"] for one in found if one["id"] == "time-sliced")
    flags = re.findall(r"`gpuseat run (.*?)`", remedy)[choice].split()
    box.set_load("")
    first, second = (box.start_app(*flags)[1] for _ in range(2))
    assert first["state"] == "ACTIVE"
    assert first["server"] == second["server"]


@needs_two_cpus
def test_the_remedy_for_a_crowded_gpu_works(box):
    box.use_two_sockets()
    box.set_load(" ".join(f"client={box.start_sleeper().pid}:500" for _ in range(2)), "")
    found = json.loads(box.succeed("doctor", "--json"))["findings"]
    remedy = next(one["remedy"] for one in found if one["id"] == "crowded-gpu")
    flags = re.findall(r"`gpuseat run (.*?)`", remedy)[0].split()
    box.set_load("", "")
    seats = [box.start_app(*flags)[1] for _ in range(2)]
    assert sorted((seat["env"]["GPUSEAT_SEAT_GPUS"], seat["cpus"]) for seat in seats) == [
        ("0", [0]),
        ("1", [1]),
    ]
