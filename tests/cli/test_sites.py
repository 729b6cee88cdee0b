"""Site files. The nodes and the mappings of the four centres are those that their public guides print."""

import json

import pytest
from make_node import A100, MAX_1550, MI250X, Node, on
from sandbox import GPUSEAT, ROOT, assert_refused, expand

CRAY_EX235A = Node(1, 4, 16, 2, on(MI250X, [3, 3, 1, 1, 0, 0, 2, 2]))
CRAY_MPICH = {"MPICH_GPU_SUPPORT_ENABLED": "1", "MPICH_OFI_NIC_POLICY": "GPU"}
AURORA = Node(2, 1, 52, 2, on(MAX_1550, [0, 0, 0, 1, 1, 1]))


def site(name):
    return ["--site", f"{ROOT}/examples/sites/{name}.toml"]


def mapping(seats, variable, cores):
    """Each seat's mask, with its cores by their first threads."""
    return [(seat["env"][variable], [cpu for cpu in expand(seat["cpus"]) if cpu < cores]) for seat in seats]


def runs(masks, first_cores, count):
    return [(str(mask), list(range(n, n + count))) for mask, n in zip(masks, first_cores, strict=True)]


def script(box, *flags):
    del box.env["GPUSEAT_TOPOLOGY"], box.env["GPUSEAT_RUNTIME_DIR"]
    text = box.succeed("script", *flags, "--", "./app")
    assert box.call(["shellcheck", box.write("job.sh", text)]).returncode == 0
    return text.splitlines()


def test_perlmutter(box):
    box.use_node(Node(1, 4, 16, 2, on(A100, [3, 2, 1, 0])))
    seats = box.plan(*site("perlmutter"))["seats"]
    assert mapping(seats, "CUDA_VISIBLE_DEVICES", 64) == runs([3, 2, 1, 0], [0, 16, 32, 48], 16)
    assert CRAY_MPICH.items() <= seats[0]["env"].items()
    lines = script(box, *site("perlmutter"), "--queue", "shared", "--gpus-per-node", 1)
    assert {"#SBATCH --qos=shared", "#SBATCH --constraint=gpu", "#SBATCH --cpus-per-task=32"} <= set(lines)
    assert not any("--partition" in line for line in lines)


def test_frontier(box):
    box.use_node(CRAY_EX235A)
    # What Slurm leaves a job by default.
    cpus = ",".join(f"{first + 1}-{first + 7}" for first in range(0, 64, 8))
    seats = box.plan(*site("frontier"), "--cpus", cpus)["seats"]
    assert mapping(seats, "ROCR_VISIBLE_DEVICES", 64) == runs([4, 5, 2, 3, 6, 7, 0, 1], range(1, 64, 8), 7)
    assert CRAY_MPICH.items() <= seats[0]["env"].items()
    assert 0 not in expand(box.plan(*site("frontier"), "-n", 1)["seats"][0]["cpus"])
    assert script(box, *site("frontier"))[-1].startswith("srun --cpus-per-task=7 --cpu-bind=none ")


def test_lumi(box):
    box.use_node(CRAY_EX235A)
    guides = runs(range(8), [49, 57, 17, 25, 1, 9, 33, 41], 7)
    assert sorted(mapping(box.plan(*site("lumi"))["seats"], "ROCR_VISIBLE_DEVICES", 64)) == guides
    seats = box.plan(*site("lumi"), "--map-gpu", "0-7")["seats"]
    assert mapping(seats, "ROCR_VISIBLE_DEVICES", 64) == guides
    assert CRAY_MPICH.items() <= seats[0]["env"].items()
    assert {"#SBATCH --partition=standard-g", "#SBATCH --gpus-per-node=8"} <= set(script(box, *site("lumi")))


def test_aurora(box):
    box.use_node(AURORA)
    box.env["ZE_FLAT_DEVICE_HIERARCHY"] = "COMPOSITE"
    tiles = [f"{card}.{tile}" for card in range(6) for tile in range(2)]
    assert mapping(box.plan(*site("aurora"), "-n", 12)["seats"], "ZE_AFFINITY_MASK", 104) == runs(
        tiles, [1, 9, 17, 25, 33, 41, 53, 61, 69, 77, 85, 93], 8
    )
    seats = box.plan(*site("aurora"), "-n", 6, "--cores-per-rank", 16)["seats"]
    assert mapping(seats, "ZE_AFFINITY_MASK", 104) == runs(range(6), [1, 17, 33, 53, 69, 85], 16)
    lines = script(box, *site("aurora"), "--nodes", 2, "--ranks-per-node", 12)
    assert lines[-1].startswith("mpiexec -n 24 --ppn 12 --cpu-bind none ")
    assert not any("ngpus" in line for line in lines)


SITE = """version = 1
exclude-cpus = [0, 32]
mem = "bind"

[env]
WHERE = "gpu {gpu} of rank {rank}/{ranks} on {numa} with {cores} by {nic}"
LITERAL = "${HOME} $(id) {1,2}"

[script]
scheduler = "slurm"
setup = ["ulimit -s unlimited"]
launcher-flags = "--mpi=pmix"

[queues.big]
gpus-per-node = 4
setup = ["export BIG=1"]
launcher-flags = ["--mpi=pmi2", "--kill-on-bad-exit"]
cores-per-rank = 2
env = { WHERE = "big" }

[queues.small]
gpus-per-node = 1
"""


@pytest.mark.parametrize("save", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_site_sets_variables_from_the_seat(box, save):
    box.use_node("reversed")
    box.env["GPUSEAT_SITE"] = box.write("site.toml", save(SITE))
    seat = box.plan()["seats"][1]
    assert seat["env"]["WHERE"] == "gpu 2 of rank 1/4 on 1 with 7 by mlx5_1"
    assert seat["env"]["LITERAL"] == "${HOME} $(id) {1,2}"


def test_the_users_word_stands_over_the_sites(box):
    box.use_node("reversed")
    box.env["GPUSEAT_SITE"] = box.write("site.toml", SITE)

    def first(*flags, **env):
        return box.plan(*flags, env=env)["seats"][0]

    assert "WHERE" not in first(WHERE="mine")["env"]
    assert "WHERE" not in first("--keep-env", "WHERE")["env"]
    assert first("--env", "WHERE=flag", WHERE="mine")["env"]["WHERE"] == "flag"
    assert 0 not in expand(first()["cpus"])
    assert 0 in expand(first("--exclude-cpus", "none")["cpus"])
    assert 0 in expand(first("--cpus", "0-7")["cpus"])


@pytest.mark.parametrize(
    "job",
    [
        {"SLURM_JOB_ID": "7", "SLURM_JOB_PARTITION": "big"},
        {"PBS_JOBID": "7", "PBS_QUEUE": "big"},
        {"LSB_JOBID": "7", "LSB_QUEUE": "big"},
    ],
)
def test_a_queues_options_hold_in_its_jobs(box, job):
    box.use_node("reversed")
    box.env["GPUSEAT_SITE"] = box.write("site.toml", SITE)
    in_job = json.loads(box.succeed("run", "--dry-run", "--json", "-n", 4, env=job))
    for plan in (in_job, box.plan("--queue", "big")):
        assert (plan["seats"][0]["cores"], plan["seats"][0]["env"]["WHERE"]) == (2, "big")
    assert box.plan("--queue", "small")["seats"][0]["cores"] == 7


def test_setup_lines_and_launcher_flags(box):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", SITE)
    small = box.succeed("script", "--queue", "small", "--", "./app").splitlines()
    assert small[-1].startswith("srun --cpus-per-task=1 --cpu-bind=none --mpi=pmix ")
    assert "export BIG=1" not in small
    big = script(box, "--queue", "big")
    assert big.index("ulimit -s unlimited") + 1 == big.index("export BIG=1")
    assert big[-1].startswith(
        f"srun --cpus-per-task=2 --cpu-bind=none --mpi=pmi2 --kill-on-bad-exit {GPUSEAT} "
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[env]\nA = "{gpu-number}"', "unknown placeholder {gpu-number}"),
        ('[env]\n"A B" = "1"', "does not name a variable"),
        ('[env]\nCUDA_MPS_ACTIVE_THREAD_PERCENTAGE = "33"', "use --share"),
        ('exclude-cpus = "first"', "not a list of CPUs"),
    ],
)
def test_a_wrong_site_file_names_its_line(box, content, cause):
    assert_refused(box.gpuseat("plan", "--site", box.write("site.toml", content)), cause, "line ")
