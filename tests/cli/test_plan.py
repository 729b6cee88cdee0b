import json
import os
from pathlib import Path
from xml.etree import ElementTree

import make_node
import pytest
from make_node import CONSOLE, GH200, MAX_1550, MI250X, Node, gpu_uuid, on
from sandbox import BUILD, ROOT, as_rank, expand

TOPOLOGIES = os.environ.get("GPUSEAT_TEST_TOPOLOGIES", "")


def gpus(plan):
    return [[gpu["index"] for gpu in seat["gpus"]] for seat in plan["seats"]]


def test_json_has_the_documented_keys(box):
    box.use_node("reversed")
    plan = box.plan("-n", 4)
    assert (plan["schema"], plan["mps"], plan["warnings"]) == (1, "off", [])
    seat = plan["seats"][0]
    assert (seat["local_rank"], seat["cpus"], seat["numa"], seat["nic"]) == (0, "0-7,32-39", "0", "mlx5_0")
    assert seat["gpus"][0].items() >= {"index": 3, "pci": "0000:1d:00.0", "uuid": gpu_uuid(3)}.items()
    assert seat["env"]["CUDA_VISIBLE_DEVICES"] == "3"


def test_what_is_unknown_is_null(box):
    box.use_gpus(1, uuids=False)
    seat = box.plan()["seats"][0]
    assert (seat["gpus"][0]["uuid"], seat["nic"]) == (None, None)


@pytest.mark.parametrize(
    ("node", "ranks", "expected", "first_cpus"),
    [
        ("eight-gpus", 2, [[0, 1, 2, 3], [4, 5, 6, 7]], "0-31,64-95"),
        ("sixteen-cores", 8, [[0], [0], [1], [1], [2], [2], [3], [3]], "0-1"),
        ("reversed", 4, [[3], [2], [1], [0]], "0-7,32-39"),
        ("one-sided", 4, [[0], [1], [2], [3]], "16-19,0-3"),
        ("workstation", 2, [[0], [0]], "0-3,8-11"),
    ],
)
def test_the_generated_nodes(box, node, ranks, expected, first_cpus):
    box.use_node(node)
    plan = box.plan("-n", ranks)
    assert (gpus(plan), plan["seats"][0]["cpus"]) == (expected, first_cpus)


def test_the_bundled_node_is_what_the_generator_writes():
    assert (ROOT / "examples/eight-gpus.xml").read_text() == make_node.to_xml(make_node.NODES["eight-gpus"])


def test_field_case_11_memory_is_never_a_node_without_cpus(box):
    box.use_node(Node(4, 1, 4, 1, on(GH200, range(4)), gpu_memory_nodes=True))
    assert [seat["numa"] for seat in box.plan()["seats"]] == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("card", "variable", "masks"),
    [(MI250X, "ROCR_VISIBLE_DEVICES", "1100"), (MAX_1550, "ZE_AFFINITY_MASK", "2301")],
)
def test_other_vendors_and_no_display_chip(box, card, variable, masks):
    box.use_node(Node(2, 1, 4, 1, on(CONSOLE, [0]) + on(card, [1, 0])))
    plan = box.plan("-n", 4)
    assert [seat["env"][variable] for seat in plan["seats"]] == list(masks)
    assert plan["mps"] == "off"


def test_the_table_and_its_reasons(box):
    box.use_node("one-sided")
    lines = box.succeed("plan", "-n", 8, "--explain").splitlines()
    assert lines[0] == "8 ranks on 4 GPUs (NVIDIA A100-SXM4-40GB) and 32 cores, with MPS"
    assert lines[2].split() == ["RANK", "GPU", "CORES", "CPUS", "MEMORY", "DISTANCE", "MPS"]
    assert " ".join(lines[3].split()) == "0 0 4 16-17,0-1 numa 0-1 2 near, 2 far start"
    assert "- each rank gets 4 of the 32 cores" in lines


def test_the_picture_is_xml_whatever_the_model_is_called(box):
    box.use_node(Node(1, 1, 4, 1, on(make_node.Card("0302 [10de:2330]", "<script>&"), [0, 0])))
    picture = box.succeed("plan", "--svg")
    texts = [
        element.text for element in ElementTree.fromstring(picture).iter() if element.tag.endswith("text")
    ]
    assert {"GPU 0", "GPU 1", "rank 1", "2 ranks on 2 GPUs (<script>&) and 4 cores"} <= set(texts)
    assert "RANK" in box.succeed("plan", "--svg", "node.svg")
    assert (box.path / "node.svg").read_text() == picture


def test_a_dry_run_lists_this_ranks_seat_and_starts_nothing(box):
    box.use_node("sixteen-cores")
    plan = json.loads(box.succeed("run", "--dry-run", "--json", "--", "touch", "ran", env=as_rank(5, 8)))
    assert [(seat["local_rank"], seat["cpus"]) for seat in plan["seats"]] == [(5, "10-11")]
    assert plan["mps"] == "start"
    assert [path.name for path in box.path.iterdir()] == ["node.xml"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n\n" + text.replace("\n", "\n\n").rstrip(),
        lambda text: text.replace("<topology", "<!-- node 17 -->\n<topology"),
    ],
)
def test_a_topology_file_as_people_save_it(box, save):
    box.use_node("reversed")
    saved = box.write("saved.xml", save((box.path / "node.xml").read_text()))
    assert box.plan("--topology", saved) == box.plan()


def test_live_discovery_agrees_with_lstopos_file(box):
    del box.env["GPUSEAT_TOPOLOGY"]
    assert box.call(["lstopo-no-graphics", "--of", "xml", "live.xml"]).returncode == 0
    assert expand(box.plan()["seats"][0]["cpus"]) == sorted(os.sched_getaffinity(0))
    assert box.plan("-n", 2)["seats"] == box.plan("-n", 2, "--topology", "live.xml")["seats"]


@pytest.mark.skipif(not TOPOLOGIES, reason="GPUSEAT_TEST_TOPOLOGIES is not set")
def test_real_machines_files_break_no_rule(box):
    for file in Path(TOPOLOGIES).glob("*.xml"):
        assert len(box.plan("--topology", file.resolve(), "-n", 5)["seats"]) == 5
    result = box.call([BUILD / "bench/placement_rules", Path(TOPOLOGIES).resolve()], timeout=600)
    assert result.returncode == 0, result.stdout
