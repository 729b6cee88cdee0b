"""Under MPS the mask reads as the node's numbers, and still leads to the seat's card."""

import os
import signal

import make_node
import pytest
from sandbox import CUDA_APP, FAKES, GPUSEAT, wait_until

PAST_THE_LIBRARY = ["env", f"LD_LIBRARY_PATH={FAKES}"]


@pytest.fixture(autouse=True)
def three_cards(box):
    box.use_driver(3)


def on_card(box, gpus, *words):
    return box.succeed("run", "--mps=on", f"--gpus={gpus}", *words).split()


@pytest.mark.parametrize("gpu", "012")
def test_the_program_and_its_children_see_the_nodes_number(box, gpu):
    assert on_card(box, gpu, "--", CUDA_APP, "card") == [gpu, gpu]


def test_a_script_may_choose_among_its_numbers(box):
    script = f"echo $CUDA_VISIBLE_DEVICES; CUDA_VISIBLE_DEVICES=1 {CUDA_APP} card"
    assert on_card(box, "1,2", "--", "sh", "-c", script) == ["1,2", "1", "1"]


def test_a_script_that_sets_the_loaders_path_anew_gets_its_card(box):
    assert on_card(box, 2, "--", *PAST_THE_LIBRARY, CUDA_APP, "card")[0] == "2"


@pytest.mark.parametrize("starter", [[], PAST_THE_LIBRARY, [GPUSEAT, "run", "--"]])
def test_the_card_is_the_same_once_the_daemon_has_died(box, starter):
    late = 'echo "$CUDA_MPS_PIPE_DIRECTORY"; until [ -e go ]; do sleep 0.01; done; exec "$@"'
    flags = ["--mps=on", "--gpus=2", "--", "sh", "-c", late, "-"]
    client = box.start([GPUSEAT, "run", *flags, *starter, CUDA_APP, "card"])
    with open(client.stdout.readline().strip() + "/nvidia-cuda-mps-control.pid") as file:
        daemon = int(file.read())
    for pid in box.pid_of("gpuseat-keeper"), daemon:
        os.kill(pid, signal.SIGKILL)
    assert wait_until(lambda: daemon not in box.processes())
    box.release()
    assert client.communicate()[0].split()[0] == "2"


@pytest.mark.parametrize("inner", [[], ["-n1", "--mps=off"]])
def test_a_seat_inside_goes_on_in_numbers(box, inner):
    assert on_card(box, "1,2", "--", GPUSEAT, "run", "--gpus=2", *inner, "--", CUDA_APP, "card") == ["2", "2"]


def test_the_first_card_needs_no_library(box):
    said = on_card(box, 0, "--interpose=off", "--", "printenv", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
    assert said == ["0", str(FAKES)]


@pytest.mark.parametrize(
    "flags",
    [
        ["--interpose=off"],
        ["--gpu-ids=uuid"],
        ["--program=container"],
        ["--", GPUSEAT, "run", "--interpose=off"],
    ],
)
def test_without_the_library_or_when_asked_it_is_a_uuid(box, flags):
    assert on_card(box, 2, *flags, "--", CUDA_APP, "card") == ["2", make_node.gpu_uuid(2)]


def test_a_container_that_the_command_hides_gets_a_uuid(box):
    assert on_card(box, 2, "--", "printenv", "APPTAINERENV_CUDA_VISIBLE_DEVICES") == [make_node.gpu_uuid(2)]
