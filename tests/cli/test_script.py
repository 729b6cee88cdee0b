import pytest
from sandbox import GPUSEAT, ROOT, assert_refused

JOB = "--nodes 2 --ranks-per-node 8 --gpus-per-node 4 --cores-per-rank 2 --time 1h30m --name md"
SCHEDULERS = ["slurm", "pbs", "lsf"]


def script(box, flags, *more, **options):
    return box.succeed("script", *flags.split(), *more, "--", "./app", **options).splitlines()


def directives(lines):
    return [line.split(" ", 1)[1] for line in lines if line.startswith(("#SBATCH", "#PBS", "#BSUB", "#$"))]


def site(name):
    return f"--site {ROOT}/examples/sites/{name}.toml"


@pytest.fixture(autouse=True)
def on_a_login_node(box):
    del box.env["GPUSEAT_TOPOLOGY"], box.env["GPUSEAT_RUNTIME_DIR"]


@pytest.mark.parametrize(
    ("scheduler", "expected", "launch"),
    [
        (
            "slurm",
            "--job-name=md|--nodes=2|--ntasks-per-node=8|--cpus-per-task=2|--gpus-per-node=4|--time=01:30:00|"
            "--partition=gpu|--account=chem|--output=md.log",
            "srun --cpus-per-task=2 --cpu-bind=none",
        ),
        (
            "pbs",
            "-N md|-l select=2:ncpus=16:mpiprocs=8:ngpus=4|-l place=scatter:exclhost|"
            "-l walltime=01:30:00|-j oe|-q gpu|-A chem|-o md.log",
            f"{GPUSEAT} via-pbs mpirun -n 16 --bind-to none",
        ),
        (
            "lsf",
            '-J md|-n 16|-R "span[ptile=8] affinity[core(2)]"|'
            '-gpu "num=4:mode=shared:mps=no:j_exclusive=yes"|-W 01:30|-q gpu|-P chem|-o md.log',
            "mpirun -n 16 --bind-to none",
        ),
    ],
)
def test_the_script_of_each_scheduler(box, scheduler, expected, launch):
    more = "--queue gpu --account chem --output md.log --module cuda --module fftw/3 --share auto"
    lines = script(box, f"--scheduler {scheduler} {JOB} {more}")
    assert directives(lines) == expected.split("|")
    assert lines[-1] == f"{launch} {GPUSEAT} run --share auto -- ./app"
    assert [line for line in lines if "module" in line] == [
        "module load cuda || exit",
        "module load fftw/3 || exit",
    ]
    assert box.call(["shellcheck", box.write("job.sh", "\n".join(lines))]).returncode == 0


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_arguments_reach_the_program_exactly(box, scheduler):
    words = [
        "a b",
        "",
        "it's",
        '"q"',
        "$(touch no)",
        "`id`",
        "*",
        "\\",
        "é",
        "x\n#BSUB -L /bin/sh\r\n",
        "--help",
    ]
    text = box.succeed(
        "script",
        "--scheduler",
        scheduler,
        "--launcher",
        "none",
        "--gpus-per-node",
        0,
        "--",
        "printf",
        "<%s>",
        *words,
    )
    assert not any("-L" in line for line in directives(text.splitlines()))
    env = {"PBS_O_WORKDIR": str(box.path), "GPUSEAT_RUNTIME_DIR": str(box.path)}
    assert box.call(["sh", "-c", 'bash "$0" > out', box.write("job.sh", text)], env).returncode == 0
    assert (box.path / "out").read_bytes().decode() == "".join(f"<{word}>" for word in words)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("option", ["name", "queue", "account", "output", "module", "launcher", "directive"])
def test_a_line_break_is_refused(box, scheduler, option):
    for text in ["a\nrm -rf x", "a\r"]:
        assert_refused(
            box.gpuseat("script", "--scheduler", scheduler, f"--{option}", text, "--", "./app"), "line break"
        )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--scheduler oar", "slurm, pbs, lsf"),
        ("--scheduler sge", "no resource that counts GPUs"),
        ("--scheduler slurm --array 5-4", "1-100%10"),
        ("--scheduler slurm --array 9%0", "1-100%10"),
        ("--scheduler flux --host-mem 1G", "does not count"),
        ("--scheduler flux --nodes 2 --launcher openmpi", "other nodes"),
        ("--scheduler pbs --directive=-lmem=8gb", "--host-mem"),
        ("--scheduler slurm --time 90", "not a usable time"),
        ("--scheduler slurm --nodes 0", "out of range"),
        ("--scheduler slurm --share 500", "out of range"),
        (f"--scheduler slurm --share 33 --topology {ROOT}/examples/eight-gpus.xml", "not verified"),
        ("--scheduler slurm --nodes 2 --launcher none", "second node"),
        ("--scheduler slurm --gpus-per-rank 2", "--gpus-per-node"),
        ("--scheduler pbs --launcher srun", "another scheduler"),
        ("--scheduler pbs --name a/b", "PBS"),
        ("--scheduler lsf --name a[1-9]", "cannot take '['"),
        ("--scheduler lsf --output $(id)", "cannot take '$'"),
        (site("lsf-legacy") + " --time 25h", "allows a time of 24:00:00"),
        (site("lsf-legacy") + " --gpus-per-node 3", "allows 2 GPUs"),
        (site("lsf-legacy") + " --queue long", "use one of gpuall"),
        (site("lsf-legacy") + " --directive -L", "forbids"),
        (site("lsf-legacy") + " --scheduler slurm", "contradicts"),
        (site("pbs-eight-gpus") + " --queue cpu", "has no GPUs"),
        (site("pbs-eight-gpus") + " --cores-per-rank 9", "allows 64 cores"),
        (site("slurm-grace-hopper") + " --queue gh-dev --nodes 9", "allows 8 nodes"),
    ],
)
def test_a_wrong_request_is_refused_before_submission(box, flags, cause):
    box.env["PATH"] = "/nowhere"
    assert_refused(box.gpuseat("script", "--submit", *flags.split(), "--", "./app"), cause)


@pytest.mark.parametrize(("gpus", "request_line"), [(1, "-a gpuexcl_p"), (2, "-a gpuexcl2_p")])
def test_the_older_lsf_site(box, gpus, request_line):
    lines = script(box, f"{site('lsf-legacy')} --gpus-per-node {gpus} --time 24h")
    assert {request_line, "-q gpuall", "-W 24:00"} <= set(directives(lines))
    assert not any(line.startswith(("-L", "-gpu")) for line in directives(lines))
    assert "module add cuda || exit" in lines


def test_an_empty_module_command_means_the_usual_one(box):
    box.write("site.toml", '[script]\nmodule-command = ""')
    assert "module load cuda || exit" in script(box, "--site site.toml --scheduler slurm --module cuda")


def test_the_grace_hopper_site(box):
    lines = script(box, f"{site('slurm-grace-hopper')} --nodes 4 --ranks-per-node 8")
    assert "--cpus-per-task=9" in directives(lines)
    assert not any("gpu" in line for line in directives(lines))
    assert lines[-1].startswith("ibrun ")


def test_the_pbs_site_takes_cores_in_proportion_to_gpus(box):
    assert "-l select=1:ncpus=64:mpiprocs=8:ngpus=8" in directives(script(box, site("pbs-eight-gpus")))
    assert "-l select=1:ncpus=16:mpiprocs=2:ngpus=2" in directives(
        script(box, site("pbs-eight-gpus"), "--gpus-per-node", 2)
    )


@pytest.mark.parametrize("save", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_version_1_of_a_site_file(box, save):
    path = box.write("site.toml", save((ROOT / "tests/samples/site-v1.toml").read_text()))
    lines = script(box, f"--site {path}")
    expected = (
        "-N app|-l select=1:ncpus=32:mpiprocs=4:ngpus=4:gpu_type=a100|-l place=scatter|-l walltime=02:00:00"
    )
    assert directives(lines) == f"{expected}|-j oe|-q big|-A chem|-l filesystems=home|-r n".split("|")
    assert lines[-1].startswith("mpiexec -n 4 --ppn 4 --cpu-bind none ")
    assert "-l gpu=true" in directives(script(box, f"--site {path} --queue old"))
    box.write(".config/gpuseat/config.toml", '[script]\naccount = "mine"')
    assert "-A mine" in directives(script(box, f"--site {path}"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[script]\n\nqueue = gpu", "line 3"),
        ("[script]\nquue = 'gpu'", "line 2: 'script.quue' is not a setting"),
        ("[queues.a]\nmax-time = 24", "line 2: max-time '24' is not a usable time"),
        ("[queues.a.gpu-request]\none = '-a x'", "line 2"),
        ("queues = 3", "must be a table"),
        ('[script]\ngpu-request = "-a x\\nrm y"', "line break"),
    ],
)
def test_a_broken_site_file(box, content, cause):
    assert_refused(
        box.gpuseat("script", "--scheduler", "lsf", "--site", box.write("site.toml", content), "--", "./app"),
        cause,
    )


@pytest.mark.parametrize(
    ("program", "answer", "job"),
    [
        ("sbatch", "Welcome to the centre\n4242;cluster", "4242"),
        ("qsub", "4242.head.example", "4242.head.example"),
        ("bsub", "Job <4242> is submitted to default queue <normal>.", "4242"),
    ],
)
def test_submit_finds_the_scheduler_and_prints_the_id(box, program, answer, job):
    box.env["PATH"] = str(box.path)
    assert_refused(box.gpuseat("script", "--", "./app"), "--scheduler")
    box.write(program, f"#!/bin/sh\n/bin/cat > submitted\necho '{answer}'\nexit $STATUS")
    (box.path / program).chmod(0o755)
    assert box.succeed("script", "--submit", "--", "./app") == job + "\n"
    assert (box.path / "submitted").read_text() == box.succeed("script", "--", "./app")
    assert_refused(box.gpuseat("script", "--submit", "--", "./app", env={"STATUS": "1"}), answer)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--scheduler slurm --gpus-per-node a100:4", "--gpus-per-node=a100:4"),
        ("--scheduler slurm --gpus-per-node 4 --directive=--gres=gpu:a100:4", "--gres=gpu:a100:4"),
        ("--scheduler slurm --directive=--gres=mps:50", "--gres=mps:50"),
        (
            "--scheduler lsf --gpus-per-node A100:2",
            '-gpu "num=2:mode=shared:mps=no:j_exclusive=yes:gmodel=A100"',
        ),
        (
            "--site site.toml --scheduler pbs --gpus-per-node a100:2",
            "-l select=1:ncpus=2:mpiprocs=2:ngpus=2:gpu_model=a100",
        ),
        ("--site site.toml --scheduler pbs --gpus-per-node 2", "-l select=1:ncpus=2:mpiprocs=2:ngpus=2"),
    ],
)
def test_a_job_has_one_request_for_gpus_and_it_names_their_kind(box, flags, expected):
    box.write("site.toml", '[script]\ngpu-request = "ngpus={gpus}:gpu_model={type}"')
    assert [line for line in directives(script(box, flags)) if "gpu" in line or "gres" in line] == [expected]


@pytest.mark.parametrize(
    "flags", ["--scheduler pbs", "--scheduler flux", site("lsf-legacy"), site("slurm-grace-hopper")]
)
def test_a_kind_of_gpu_is_never_dropped(box, flags):
    assert_refused(box.gpuseat("script", *flags.split(), "--gpus-per-node", "a100:1", "--", "./app"), "kind")


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("srun --mpi=pmi2", "srun --cpus-per-task=2 --cpu-bind=none --mpi=pmi2"),
        ("/opt/bin/srun --cpu-bind=cores", "/opt/bin/srun --cpus-per-task=2 --cpu-bind=cores"),
        ("srun -c 1", "srun --cpu-bind=none -c 1"),
    ],
)
def test_an_srun_of_ones_own_keeps_the_other_flags(box, launcher, expected):
    assert script(box, f"--scheduler slurm {JOB}", "--launcher", launcher)[-1].startswith(
        f"{expected} {GPUSEAT} "
    )


def test_the_script_for_flux(box):
    lines = script(box, f"--scheduler flux {JOB}")
    assert [line.removeprefix("#flux: ") for line in lines if line.startswith("#flux:")] == [
        *("--job-name=md", "--nodes=2", "--nslots=2"),
        *("--cores-per-slot=16", "--gpus-per-slot=4", "--time-limit=5400s"),
    ]
    assert lines[-1].startswith("flux run --nodes=2 --tasks-per-node=8 --exclusive ")


def test_variables_are_passed_on_as_text(box):
    lines = script(box, "--scheduler slurm", "--env", "A=$(id) {gpu}", "--env", "B=2", "--keep-env", "C")
    assert lines[-1].endswith(" run --env 'A=$(id) {gpu}' --env B=2 --keep-env C -- ./app")


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        ("slurm", "--mem=8192M|--exclusive|--array=2-9%3|--output=out|--open-mode=append"),
        ("pbs", '-l select=1:ncpus=1:mpiprocs=1:ngpus=1:mem=8192mb|-J 2-9%3|-o "out.^array_index^"'),
        ("lsf", '-R "rusage[mem=8192MB/host]"|-x|-J "app[2-9]%3"'),
    ],
)
def test_memory_whole_nodes_and_a_throttled_array(box, scheduler, expected):
    lines = script(box, f"--scheduler {scheduler} --host-mem 8G --exclusive --array 2-9%3 --output out")
    assert set(expected.split("|")) <= set(directives(lines))


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        ("--scheduler pbs", "scatter:exclhost"),
        ("--scheduler pbs --exclusive=no", "scatter"),
        ("--scheduler pbs --gpus-per-node 0", "scatter"),
        ("--scheduler pbs --site site.toml", "scatter"),
        ("--scheduler pbs --directive=-lplace=pack", "pack"),
        (site("pbs-eight-gpus"), "scatter"),
        (site("pbs-eight-gpus") + " --gpus-per-node 2", "scatter:exclhost"),
    ],
)
def test_a_pbs_job_with_some_of_a_nodes_gpus_takes_the_node_unless_told(box, flags, place):
    box.write("site.toml", "[script]\nexclusive = false")
    assert [line.split("=")[1] for line in directives(script(box, flags)) if "place=" in line] == [place]


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        ("./nbody -numdevices=2", 1),
        ("torchrun train.py", 1),
        ("gmx mdrun", 1),
        ("./cuda-only", 1),
        ("./cuda-and-mpi", 2),
        ("gmx_mpi mdrun", 2),
        ("python train.py --devices 2", 2),
    ],
)
def test_a_program_that_drives_several_gpus_starts_once_unless_ranks_are_asked_for(box, command, ranks):
    box.write("cuda-only", "\177ELF cudaSetDevice")
    box.write("cuda-and-mpi", "\177ELF cudaSetDevice libmpi.so.40")
    for more, expected in [([], ranks), (["--ranks-per-node=2"], 2)]:
        text = box.succeed("script", "--scheduler=slurm", "--gpus-per-node=2", *more, "--", *command.split())
        assert f"--ntasks-per-node={expected}" in directives(text.splitlines())
        assert ("from one process" in text) == (expected == 1)


def test_a_site_spells_out_what_grid_engine_is_not_there_to_tell(box):
    box.write(
        "site.toml", '[script]\ngpu-request = "-l gpu={gpus}"\nparallel-environment = "mpi-{cores-per-node}"'
    )
    lines = script(box, f"--site site.toml --scheduler sge {JOB} --array 5%2")
    expected = "-N md|-S /bin/bash|-cwd|-j y|-pe mpi-16 32|-l gpu=4|-l h_rt=01:30:00|-t 1-5|-tc 2"
    assert directives(lines) == expected.split("|")
    assert box.call(["shellcheck", box.write("job.sh", "\n".join(lines))]).returncode == 0
