"""`plan --emit`: the real launchers bind as planned. tests/cluster does the same for srun."""

import os

import pytest
from make_node import H100, Node, on
from sandbox import APP, CPUS, MPICH, OPEN_MPI, assert_refused, expand, reports

whole_machine = pytest.mark.skipif(
    len(CPUS) != os.cpu_count() or len(CPUS) < 2, reason="needs all CPUs, and two or more"
)
BY_RANK = ["sh", "-c", 'GPUSEAT_SEAT_INDEX=${OMPI_COMM_WORLD_RANK:-$PMI_RANK} exec "$@"', "sh", *APP]


def test_the_flags(box):
    box.use_node(Node(2, 1, 2, 2, on(H100, [1, 1, 0, 0])))

    def emit(form, *more):
        return box.succeed("plan", "--emit", form, "-n", 2, *more).strip()

    assert emit("slurm") == "--ntasks-per-node=2 --cpu-bind=mask_cpu:0x33,0xcc --gpu-bind=mask_gpu:0xc,0x3"
    assert emit("slurm", "--gpus", "0,3", "--mem", "bind").endswith(
        "--mem-bind=mask_mem:0x1,0x2 --gpu-bind=map_gpu:3,0"
    )
    assert emit("mpich") == "-ppn 2 -bind-to user:0+1+4+5,2+3+6+7"
    assert emit("pals") == "--ppn 2 --cpu-bind list:0-1,4-5:2-3,6-7"
    assert emit("openmpi", "--nodes", 2).splitlines()[2:4] == ["rank 1=+n0 slot=2-3", "rank 2=+n1 slot=0-1"]


def test_what_a_form_cannot_say_is_said(box):
    assert "--emit shell" in box.gpuseat("plan", "--emit", "mpich").stderr
    assert "starts no MPS" in box.gpuseat("plan", "--emit", "shell", "-n", 2).stderr
    assert_refused(box.gpuseat("plan", "--emit", "shell", "--share", 50), "cannot start MPS")
    assert_refused(box.gpuseat("plan", "--emit", "sge"), "slurm, openmpi")


@whole_machine
@pytest.mark.parametrize("form", ["openmpi", "mpich"])
def test_real_launchers_bind_as_planned(box, form):
    del box.env["GPUSEAT_TOPOLOGY"]
    options = ["-n", 2, "--gpus-per-rank", 0, "--cpus", CPUS[-1]]
    for chosen in (options, options[:-2]):
        text = box.succeed("plan", "--emit", form, *chosen)
        launcher = (
            [*OPEN_MPI, "--rankfile", box.write("ranks", text)]
            if form == "openmpi"
            else [*MPICH, *text.split()]
        )
        result = box.call([*launcher, "-n", 2, *BY_RANK])
        for rank, seat in zip(reports(result.stdout), box.plan(*chosen)["seats"], strict=True):
            assert set(expand(seat["cpus"])) <= set(rank["cpus"]) < set(CPUS), result.stderr


@pytest.mark.parametrize("launcher", [[*OPEN_MPI, "--bind-to", "none"], MPICH], ids=" ".join)
def test_the_wrapper_needs_no_gpuseat(box, launcher):
    box.use_gpus(2)
    options = ["-n", 2, "--map-gpu", "1,0", "--cpus", ",".join(map(str, CPUS))]
    wrapper = box.write("seat.sh", box.succeed("plan", "--emit", "shell", *options))
    assert box.call(["shellcheck", wrapper]).returncode == 0
    ranks = reports(box.call([*launcher, "-n", 2, "sh", wrapper, *BY_RANK], {"PATH": "/usr/bin:/bin"}).stdout)
    planned = [
        (seat["env"]["CUDA_VISIBLE_DEVICES"], expand(seat["cpus"])) for seat in box.plan(*options)["seats"]
    ]
    assert [(rank["env"]["CUDA_VISIBLE_DEVICES"], rank["cpus"]) for rank in ranks] == planned
    assert_refused(box.call(["sh", wrapper, *APP], {"SLURM_LOCALID": "2"}), "no seat")
    assert_refused(
        box.call(["sh", wrapper, *APP], {"SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "0"}),
        "GPU 1 is not in",
    )
