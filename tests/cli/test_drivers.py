"""Live discovery with the stand-in NVML, which hides PCI as WSL 2 does."""

import json

import pytest
from make_node import gpu_uuid
from sandbox import APP, assert_refused, cards, reports


@pytest.fixture
def live(box):
    del box.env["GPUSEAT_TOPOLOGY"]
    return box


def test_nvmls_list_serves_where_pci_is_hidden(live):
    seats = live.plan(env=cards(2))["seats"]
    assert [seat["gpus"][0]["uuid"] for seat in seats] == [gpu_uuid(0), gpu_uuid(1)]


def test_each_rank_gets_one_mig_instance_and_its_own_daemon(live):
    ranks = reports(live.succeed("run", "-n", 4, "--", *APP, env=cards(1, instances=2)))
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"][:5] for rank in ranks] == ["MIG-0", "MIG-0", "MIG-1", "MIG-1"]
    assert len({rank["server"] for rank in ranks}) == 2
    assert_refused(
        live.gpuseat("plan", "--share", 50, env=cards(1, instances=2)), "nearest safe share is 100"
    )
    live.assert_clean()


def test_the_drivers_sm_count_decides_the_shares(live):
    assert live.plan("--share", 50, env=cards(1))["seats"][0]["share"] == 50
    assert_refused(live.gpuseat("plan", "--share", 50, env=cards(1, lanes=14592)), "not verified")


def test_field_case_8_exclusive_mode_fails_rather_than_time_slices(live):
    env = cards(1, mode=3)
    assert all(rank["server"] for rank in reports(live.succeed("run", "-n", 2, "--", *APP, env=env)))
    live.assert_clean()
    assert_refused(live.gpuseat("run", "-n", 2, "--", *APP, env=env | {"FAKE_MPS": "refuses"}), "MPS daemon")
    live.without_mps()
    assert_refused(live.gpuseat("run", "-n", 2, "--", *APP, env=env), "exclusive compute mode")


def test_a_driver_that_crashes_takes_only_the_discovery_along(live):
    assert_refused(live.gpuseat("run", "--", *APP, env={"FAKE_NVML": "crash"}), "crashed", "--topology")


def test_the_driver_completes_a_file_without_uuids(box):
    box.use_gpus(2, uuids=False)
    plan = json.loads(box.succeed("run", "--dry-run", "--json", "-n", 2, env=cards(2)))
    assert plan["seats"][1]["gpus"][0]["uuid"] == gpu_uuid(1)


def test_instances_of_an_unknown_card_still_divide_its_clients(box):
    del box.env["GPUSEAT_TOPOLOGY"]
    box.env["FAKE_NVML"] = cards(1, instances=4)["FAKE_NVML"].replace(" 2330 ", " 2fff ")
    assert [box.plan("-n", 4 * each)["mps"] for each in (12, 13)] == ["start", "off"]
