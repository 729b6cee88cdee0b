"""Real programs, and what a seat does for the kinds of program, card and file that there are."""

import json
import os
import shutil
import sys
from pathlib import Path

import make_node
import pytest
from make_node import MAX_1550, MI250X, Node, on
from sandbox import (
    APP,
    CONTROL,
    CPUS,
    FULL_LOAD,
    GPUSEAT,
    MPICH,
    OPEN_MPI,
    ROOT,
    assert_refused,
    needs_two_cpus,
    reports,
    wait_until,
)
from tasks import PROGRAM, logs, results, seated, write_tasks

GMX = os.environ.get("GPUSEAT_TEST_GMX") or shutil.which("gmx")
SHARE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
MDRUN = "gmx mdrun -nsteps 20 -noconfout"


@pytest.fixture
def water(box):
    """The real GROMACS, on this machine's cores, with an input."""
    if not GMX:
        pytest.skip("needs gmx on PATH, or GPUSEAT_TEST_GMX")
    box.env |= {"PATH": f"{os.path.dirname(GMX)}:{box.env['PATH']}", "GMX_MAXBACKUP": "-1"}
    made = box.call([sys.executable, ROOT / "bench/workloads/water.py", "--cells", 2])
    assert made.returncode == 0, made.stderr
    return box


@needs_two_cpus
def test_gromacs_runs_with_its_own_threads(water):
    lines = [f"{MDRUN} {flags}" for flags in ("", "-ntmpi 1 -ntomp 1", "-nt 1", "-ntmpi 2")]
    for line in lines:
        water.succeed("run", "--", *line.split())
    water.write("md.sh", f"#!/bin/sh\n{MDRUN} -ntmpi 1 \\\n  -ntomp 1\n")
    (water.path / "md.sh").chmod(0o755)
    water.succeed("run", "--", "./md.sh")
    write_tasks(water, [lines[1], "./md.sh", f"{MDRUN} -ntmpi 1"])
    threads = [
        log.split(" OpenMP thread")[0].split()[-1] for log in logs(water, results(water, "--slots", 1))
    ]
    assert threads == ["1", "1", str(len(CPUS))]
    # What gpuseat must not do.
    assert water.gpuseat("run", "--env", "OMP_NUM_THREADS=2", "--", *lines[1].split()).returncode == 1


@pytest.mark.parametrize("env", [{}, {"GMX_DETAILED_PERF_STATS": "1"}])
def test_tune_reads_the_speed_of_gromacs(water, env):
    flags = ["--metric", "gromacs", "--trials", 2, "--max-per-gpu", 1, "--svg", "none", "--json"]
    command = f"{MDRUN} -ntmpi 1 -ntomp 1 && grep -B1 ^Performance md.log >> {water.path}/speeds"
    tuned = json.loads(
        water.succeed(
            "tune",
            *flags,
            "--input",
            "topol.tpr",
            "--writable",
            water.write("speeds", ""),
            "--",
            "sh",
            "-c",
            command,
            env=env,
        )
    )
    lines = [line.split() for line in (water.path / "speeds").read_text().splitlines()]
    speeds = [
        float(figures[titles.index("(ns/day)") + 1])
        for titles, figures in zip(lines[::2], lines[1::2], strict=True)
    ]
    assert min(speeds) <= tuned["best"]["value"] <= max(speeds)


@needs_two_cpus
def test_gromacs_that_pins_itself_is_named(water):
    water.use_driver(1)
    water.set_load(FULL_LOAD)
    flags = ["--cpus", 1, "--report", "rep", "--report-interval", 0.15]
    run = water.start([GPUSEAT, "run", *flags, "--", "sh", "-c", "exec gmx mdrun -nt 1 -pin on 2>md.err"])
    assert wait_until(lambda: (water.path / "md.log").exists() and os.sched_getaffinity(run.pid) == {0})
    water.set_load(f"{FULL_LOAD} process={run.pid}:500")
    assert "left-seat" in water.gpuseat("doctor").stdout
    assert wait_until(lambda: "left-seat" in water.gpuseat("report", "--json", "rep").stdout)
    run.kill()
    assert "leave out -pin on" in run.communicate()[1]


@pytest.mark.parametrize("save", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_program_is_found_through_the_scripts_that_start_it(box, save):
    box.use_node("sixteen-cores")
    box.write("job.sh", save("module load x\nexec python3 -m pkg.train\n"))
    box.write("pkg/train.py", save("import lightning\nlightning.Trainer().fit()\n"))
    rank = {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}
    shown = box.succeed("run", "--dry-run", "--json", "--", "bash", "job.sh", env=rank)
    assert "Lightning fails if it chooses" in json.loads(shown)["warnings"][0]


def test_looking_for_scripts_reads_no_pipe(box):
    os.mkfifo(box.path / "input.py")
    assert box.succeed("run", "--", "echo", "input.py", timeout=60) == "input.py\n"


def test_explain_says_why_each_variable_is_set(box):
    lines = (
        box.succeed("plan", "-n", 2, "--explain", "--env", "A={rank}").split("Rank 0 gets:\n")[1].splitlines()
    )
    reasons = dict(zip((line.split("=")[0].strip() for line in lines[::2]), lines[1::2], strict=True))
    assert "JAX would take" in reasons["XLA_PYTHON_CLIENT_PREALLOCATE"]
    assert "--env" in reasons["A"]


def test_added_variables_reach_ranks_and_tasks_as_text(box):
    flags = ["--env", "A=$(id) 'x' {rank}", "--env", "B=", "--keep-env", "OMP_NUM_THREADS"]
    show = 'echo "$A|${B-unset}|${OMP_NUM_THREADS-unset}"'
    assert box.succeed("run", *flags, "--", "sh", "-c", show) == "$(id) 'x' 0||unset\n"
    write_tasks(box, [show])
    assert logs(box, results(box, *flags))[0].endswith("$(id) 'x' 0||unset\n")


def test_ucx_is_pointed_at_a_card_only_when_asked(box):
    box.use_node("eight-gpus")

    def variables(*flags, **env):
        found = box.plan(*flags, env=env)["seats"][7]["env"]
        return found.get("GPUSEAT_SEAT_NIC"), found.get("UCX_NET_DEVICES")

    nic = variables()[0]
    assert variables() in [("mlx5_2", None), ("mlx5_3", None)]
    assert variables("--nic", "none") == (None, None)
    assert variables("--nic", "auto", UCX_NET_DEVICES="all") == (nic, None)
    site = box.write("site.toml", 'nic = "auto"')
    assert (
        variables("--nic", "auto")
        == variables(GPUSEAT_NIC="auto")
        == variables("--site", site)
        == (nic, f"{nic}:1")
    )


def test_a_far_network_card_is_reported(box):
    box.use_node(Node(2, 1, 4, 1, on(make_node.H100, [0, 1]), nics=True))
    assert box.plan()["warnings"] == []
    assert "no network card is near GPU 1" in box.plan("--nic", "auto")["warnings"][0]
    assert "note: far-nic" in box.succeed("doctor")
    box.use_node("eight-gpus")
    assert "far-nic" not in box.succeed("doctor")
    assert "warning: far-nic" in box.succeed("doctor", env={"UCX_NET_DEVICES": "mlx5_0:1"})


@pytest.mark.parametrize(
    ("env", "flags", "masks", "hierarchy"),
    [
        ({}, "-n 4", "0 1 2 3", "FLAT"),
        ({}, "-n 2", "0,1 2,3", "FLAT"),
        ({"ZE_FLAT_DEVICE_HIERARCHY": "FLAT", "ZE_AFFINITY_MASK": "2,3"}, "-n 2", "2 3", None),
        ({"ZE_FLAT_DEVICE_HIERARCHY": "COMBINED"}, "-n 4", "0 1 2 3", None),
        ({"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}, "-n 2", "0 1", None),
        ({"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}, "-n 4", "0.0 0.1 1.0 1.1", None),
        ({"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}, "--map-gpu 1.1,0.0", "1.1 0.0", None),
        ({"ZE_AFFINITY_MASK": "1.0,1.1"}, "-n 2", "1.0 1.1", "COMPOSITE"),
    ],
)
def test_intel_tiles(box, env, flags, masks, hierarchy):
    box.use_node(Node(2, 1, 4, 1, on(MAX_1550, [0, 1])))
    seats = box.plan(*flags.split(), env=env)["seats"]
    assert " ".join(seat["env"]["ZE_AFFINITY_MASK"] for seat in seats) == masks
    assert seats[0]["env"].get("ZE_FLAT_DEVICE_HIERARCHY") == hierarchy


def test_amd_cards_in_a_file_are_numbered_as_the_kernel_found_them(box):
    xml = make_node.to_xml(Node(2, 1, 4, 1, on(MI250X, [0, 1])))
    first, second, rest = xml.split(make_node.info("PCIDevice", MI250X.model))
    device = '<object type="OSDev" name="renderD{}" osdev_type="1"/>'
    box.write("node.xml", first + device.format(129) + second + device.format(128) + rest)
    assert [(seat["cpus"], seat["env"]["ROCR_VISIBLE_DEVICES"]) for seat in box.plan()["seats"]] == [
        ("0-3", "1"),
        ("4-7", "0"),
    ]


def test_a_file_of_hwloc_3_gives_the_same_plan(box):
    box.use_node("eight-gpus")
    expected = box.plan("--nic", "auto")
    xml = (box.path / "node.xml").read_text().replace('<topology version="2.0">', '<topology version="3.0">')
    xml = xml.replace('osdev_type="3"', 'osdev_type="48"').replace('osdev_type="1"', 'osdev_type="12"')
    box.write("node.xml", xml.replace("</topology>", '<info name="Backend" value="Linux"/>\n</topology>'))
    assert box.plan("--nic", "auto") == expected
    box.write("node.xml", xml.replace('version="3.0"', 'version="4.0"'))
    assert_refused(box.gpuseat("plan"), "newer format")


@needs_two_cpus
@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
def test_two_programs_of_one_launch_share_one_plan(box, launcher):
    box.use_gpus(2)
    one = ["-n", 1, GPUSEAT, "run", "--", *APP]
    result = box.call([*launcher, *one, ":", *one], {"GPUSEAT_MAP_GPU": "none,auto"})
    ocean, atmosphere = reports(result.stdout)
    assert (ocean["env"]["CUDA_VISIBLE_DEVICES"], atmosphere["env"]["GPUSEAT_SEAT_GPUS"]) == ("", "0,1")
    assert not set(ocean["cpus"]) & set(atmosphere["cpus"])
    assert "gpuseat:" not in result.stderr


def test_an_answer_of_the_scheduler_is_kept_and_a_failure_is_not(box):
    box.use_gpus(4)
    record = f"Nodes={os.uname().nodename.split('.')[0]} CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:2)"
    box.write("scontrol", f"#!/bin/sh\necho >> asked\n[ -e up ] && echo '{record}'")
    (box.path / "scontrol").chmod(0o755)
    box.env |= {"PATH": f"{box.path}:{box.env['PATH']}", "SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "1"}
    command = ["run", "--", "printenv", "GPUSEAT_SEAT_GPUS"]
    assert "does not say which" in box.gpuseat(*command).stderr
    box.write("up", "")
    assert [box.succeed(*command) for _ in range(2)] == ["2\n", "2\n"]
    assert (box.path / "asked").read_text() == "\n\n"


def test_ranks_that_wait_for_a_silent_scheduler_do_not_each_ask_it_again(box):
    box.use_gpus(4)
    box.write("scontrol", "#!/bin/sh\necho >> asked; until [ -e go ]; do sleep 0.05; done; exit 1\n")
    (box.path / "scontrol").chmod(0o755)
    box.env |= {"PATH": f"{box.path}:{box.env['PATH']}", "SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "1"}
    ranks = [box.start([GPUSEAT, "run", "--", "true"]) for _ in range(3)]

    def is_at_the_lock(rank):
        return any(
            os.path.realpath(file) == str(box.runtime) for file in Path(f"/proc/{rank.pid}/fd").iterdir()
        )

    assert wait_until(lambda: (box.path / "asked").exists() and all(map(is_at_the_lock, ranks)))
    box.release()
    assert [rank.wait() for rank in ranks] == [125] * 3
    assert (box.path / "asked").read_text() == "\n"


@pytest.mark.parametrize(
    ("fault", "gpus", "warning"), [("", ["1", "1"], None), ("old", ["0", "1"], "does not say which GPUs")]
)
def test_a_daemon_whose_variables_cannot_be_read_is_asked_for_its_gpus(box, fault, gpus, warning):
    box.use_driver(2)
    (box.path / "pipe").mkdir()
    env = {"CUDA_MPS_PIPE_DIRECTORY": str(box.path / "pipe")}
    own = {"CUDA_VISIBLE_DEVICES": make_node.gpu_uuid(1), "FAKE_MPS": fault}
    box.call([CONTROL, "-d"], env | own, stdout=None, stderr=None)
    assert wait_until((box.path / "pipe/control").exists)
    (box.path / "pipe/nvidia-cuda-mps-control.pid").unlink()
    result = box.gpuseat("run", "-n", 2, "--", *APP, env=env)
    assert [rank["env"]["GPUSEAT_SEAT_GPUS"] for rank in reports(result.stdout)] == gpus
    assert warning in result.stderr if warning else result.stderr == ""


def test_the_last_tasks_share_is_not_raised_into_an_adopted_daemons_unverified_one(box):
    (box.path / "pipe").mkdir()
    env = {"CUDA_MPS_PIPE_DIRECTORY": str(box.path / "pipe")}
    box.call([CONTROL, "-d"], env | {SHARE: "40"}, stdout=None, stderr=None)
    assert wait_until((box.path / "pipe/control").exists)
    write_tasks(box, [PROGRAM] * 2)
    tasks = seated(box, results(box, "--per-gpu", 8, "--share", 25, env=env))
    assert [task["env"][SHARE] for task in tasks] == ["25", "25"]


@pytest.mark.parametrize(
    ("names", "env", "advised"),
    [(["md", "solver"], {}, True), (["md", "md"], {}, False), (["md", "solver"], {SHARE: "50"}, False)],
)
def test_unlike_programs_under_one_mps_are_advised_a_share(box, names, env, advised):
    box.use_driver(1)
    box.set_load(FULL_LOAD + "".join(f" client={box.start_sleeper(name, env=env).pid}:500" for name in names))
    assert ("--share 50" in box.succeed("top", "--once", "--interval", 0.12)) == advised
    box.succeed("run", "--report", "rep", "--report-interval", 0.15, "--", "sleep", 1.3)
    assert wait_until(lambda: "gpuseat-report" not in box.processes().values())
    assert ("unlike-programs" in box.succeed("report", "--json", "rep")) == advised
