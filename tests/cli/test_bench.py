"""`gpuseat bench` and the probes' own logic, on stand-in GPUs."""

import json
import shutil

import make_node
import pytest
from sandbox import FAKES, ROOT, assert_refused, cards, needs_two_cpus

RECORDS = ".config/gpuseat/shares"


@pytest.fixture(autouse=True)
def probes(box):
    box.env["GPUSEAT_PROBE_DIR"] = str(FAKES)


def bench(box, *arguments, **env):
    return json.loads(box.succeed("bench", *arguments, "--json", env=env))


def places(rows):
    return [(row["as"], [worker["index"] for worker in row["workers"]]) for row in rows]


def dry_run(box, *flags):
    return json.loads(box.succeed("run", "--dry-run", "--json", *flags))


def accepted(box, *shares, **env):
    return [
        share
        for share in shares
        if box.gpuseat("run", "--dry-run", f"--share={share}", env=env).returncode == 0
    ]


def test_latency_proves_where_each_thread_and_process_ran(box):
    box.use_driver(2)
    rows = bench(box, "latency", "-n3", "--time=0.1", CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="33")["rows"]
    assert places(rows[:3]) == [("threads", [0]), ("threads", [0, 1]), ("threads", [0, 1, 0])]
    assert [(kind, len(gpus), len(set(gpus))) for kind, gpus in places(rows[3:])] == [
        (kind, count, min(count, 2)) for kind in ("processes", "mps") for count in (1, 2, 3)
    ]
    for row in rows:
        assert {worker["mps"] for worker in row["workers"]} == {row["as"] == "mps"}
        for timing in (row["launch"], row["copy"]):
            assert 100 <= timing["p10_us"] <= timing["median_us"] <= timing["p90_us"]
            assert timing["first_us"] >= 100
    box.assert_clean()


def test_same_device_shows_the_classic_mistake(box):
    box.use_driver(4)
    rows = bench(box, "latency", "--same-device", "--time=0.1")["rows"]
    assert places([rows[2], rows[5]]) == [("threads", [0, 1, 2, 3]), ("same-device", [0, 0, 0, 0])]
    assert "4 threads ran on GPU 0 x4" in box.succeed("bench", "latency", "--same-device", "--time=0.1")


def test_work_on_the_wrong_gpu_is_an_error(box):
    box.use_driver(2)
    result = box.gpuseat("bench", "latency", "-n2", "--time=0.1", env={"FAKE_IGNORES_MASK": "1"})
    assert result.returncode == 1
    assert f"meant for GPU 1 ran on {make_node.gpu_uuid(0)}" in result.stderr


def test_latency_leaves_out_what_the_node_cannot_do(box):
    rows = bench(box, "latency", "-n2", "--time=0.1", **cards(1, mode=3))["rows"]
    assert [row["as"] for row in rows] == ["threads", "threads", "processes", "mps", "mps"]
    box.without_mps()
    assert [row["as"] for row in bench(box, "latency", "-n1", "--time=0.1", **cards(1))["rows"]] == [
        "threads",
        "processes",
    ]


@needs_two_cpus
def test_bandwidth_takes_every_route(box):
    box.use_two_sockets()
    routes = bench(box, "bandwidth", "--time=0.1")["routes"]
    assert [(route["numa"], route["gpu"], route["near"]) for route in routes] == [
        (0, 0, True), (0, 1, False), (0, None, None),
        (1, 0, False), (1, 1, True), (1, None, None), (None, None, None),
    ]  # fmt: skip
    assert all(0 < route["to_device_gb_per_s"] <= 2.01 for route in routes if route["gpu"] is not None)


@pytest.mark.alone
def test_bandwidth_finds_the_cards_on_one_link(box):
    box.use_driver(3)
    link = f"{make_node.gpu_uuid(1)} {make_node.gpu_uuid(2)}"
    text = box.succeed("bench", "bandwidth", env={"FAKE_SHARED_LINK": link})
    assert [line.split(":")[0] for line in text.splitlines() if "link" in line] == ["GPUs 1,2 share a link"]


def test_shares_are_recorded_and_run_goes_by_the_record(box):
    box.use_driver(2)
    assert accepted(box, 13, 20, 25, 50, 70) == [13, 25, 50]
    faults = {"FAKE_WRONG_SHARES": "13-19,45-52", "FAKE_CRASH_SHARES": "60"}
    text = box.succeed("bench", "shares", env=faults)
    assert "nvidia-cuda-mps" not in box.processes().values(), "it returns after its daemon has gone"
    assert "45-52 58-68 WRONG in BF16" in " ".join(text.split())
    assert "not checked: gpuseat-products failed: an illegal instruction" in text
    assert "Verified: 20-44,53-59,61-100." in text
    box.assert_clean()
    assert accepted(box, 12, 13, 20, 25, 50, 60, 70) == [20, 25, 70]
    assert dry_run(box, "-n8", "--share=auto")["seats"][0]["env"]["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "53"
    assert accepted(box, 13, 20, FAKE_NVML_DRIVER="999") == [13]

    # A program may load either cuBLAS.
    (survey,) = bench(box, "shares", FAKE_WRONG_SHARES="70", FAKE_CUBLAS="13.1.0")["gpus"]
    assert (survey["verified"], len(survey["shares"])) == ("13-69,71-100", 88)
    assert accepted(box, 13, 20, 70) == [20]


def test_no_record_is_made_if_the_whole_card_is_wrong(box):
    box.use_driver(1)
    assert_refused(box.gpuseat("bench", "shares", env={"FAKE_WRONG_SHARES": "100"}), "even with no share")
    assert not (box.path / RECORDS).exists()


def test_the_stored_record_opens_and_a_damaged_one_is_only_a_warning(box):
    box.env |= cards(1, lanes=114 * 128)
    assert accepted(box, 30, 100) == [100]
    (box.path / RECORDS).mkdir(parents=True)
    shutil.copy(ROOT / "tests/samples/shares-v1.toml", box.path / RECORDS)
    box.write(f"{RECORDS}/cut.toml", 'version = 1\nverified = "13-')
    assert accepted(box, 25, 30, 100) == [30, 100]
    assert "cut.toml" in dry_run(box)["warnings"][0]


def test_what_is_missing_is_named(box):
    assert_refused(box.gpuseat("bench"), "latency, bandwidth, shares")
    assert_refused(box.gpuseat("bench", "latency", "--probe-dir=."), "gpuseat-timer", "nvcc")
    assert_refused(box.gpuseat("bench", "shares"), "driver does not answer")
    assert_refused(
        box.gpuseat("bench", "bandwidth", env={"FAKE_CUDA_ERROR": "no device"}), "failed: no device"
    )
    box.use_gpus(0)
    assert_refused(box.gpuseat("bench", "latency"), "has no GPU")
