"""`run` becomes the program, or starts seated copies of it."""

import os
import signal
import subprocess

import pytest
from make_node import gpu_uuid
from sandbox import APP, CPUS, GPUSEAT, MPICH, OPEN_MPI, as_rank, assert_refused, expand, reports

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


@pytest.fixture(params=["off", "on"])
def run(request):
    return [GPUSEAT, "run", "--mps", request.param, "--"]


def test_the_program_has_the_same_pid_and_its_seat(box):
    box.use_gpus(2)
    process, report = box.start_app(steps=["exit=7"], env=as_rank(1, 2))
    assert (process.wait(), process.stderr.read(), report["pid"]) == (7, "", process.pid)
    env = report["env"]
    assert [env[f"GPUSEAT_SEAT_{name}"] for name in ["INDEX", "COUNT", "GPUS", "UUIDS"]] == [
        "1",
        "2",
        "1",
        gpu_uuid(1),
    ]
    assert (env["CUDA_VISIBLE_DEVICES"], expand(env["GPUSEAT_SEAT_CPUS"])) == ("1", report["cpus"])


def test_arguments_and_input_arrive_untouched(box, run):
    words = ["", "a b", "--help", "-n", "$(x)", "[a,b]", "'\"", "--", "é\n"]
    assert box.call([*run, "printf", "%s|", *words]).stdout == "|".join(words) + "|"
    assert box.call([*run, "cat"], text="line\n").stdout == "line\n"
    assert box.succeed("run", "echo", "--mps", "x") == "--mps x\n"


def test_the_program_finds_what_it_would_without_gpuseat(box, run):
    def disturb():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    with open(os.devnull) as extra:
        options = {"pass_fds": [extra.fileno()], "preexec_fn": disturb}
        for program in (["ls", "/proc/self/fd"], ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]):
            assert box.call([*run, *program], **options).stdout == box.call(program, **options).stdout
    assert box.call([*run, "cat", "/proc/thread-self/children"]).stdout == ""
    box.assert_clean()


def test_a_signal_ends_the_program_itself(box):
    process, _ = box.start_app()
    process.terminate()
    assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize("copies", [[], ["-n", 3]])
def test_statuses_126_and_127(box, copies):
    missing = box.gpuseat("run", *copies, "--", "./missing")
    assert_refused(missing, "./missing", status=127)
    assert len(missing.stderr.splitlines()) == 1
    assert_refused(box.gpuseat("run", *copies, "--", box.write("data", "x")), "data", status=126)
    box.assert_clean()


@pytest.mark.parametrize(
    ("policy", "expected"), [("local", "prefer:0"), ("bind", "bind:0"), ("none", "default")]
)
def test_memory_policies(box, policy, expected):
    (report,) = reports(box.succeed("run", "--mem", policy, "--", *APP))
    if report["memory"] is None:
        pytest.skip("the kernel has no NUMA")
    assert report["memory"] == expected


@needs_two_cpus
def test_taskset_is_a_limit(box):
    result = box.call(["taskset", "-c", CPUS[1], GPUSEAT, "run", "-n", 2, "--", *APP])
    assert [report["cpus"] for report in reports(result.stdout)] == [[CPUS[1]]] * 2


def test_a_nested_gpuseat_divides_its_seat(box):
    box.use_gpus(4)
    inner = reports(box.succeed("run", "--", GPUSEAT, "run", "-n", 2, "--", *APP, env=as_rank(1, 2)))
    assert [report["env"]["CUDA_VISIBLE_DEVICES"] for report in inner] == ["2", "3"]


def test_copies_return_the_first_failure_and_the_others_run_on(box):
    script = """case $GPUSEAT_SEAT_INDEX in
        0) until [ -s pid ] && [ ! -e /proc/$(cat pid) ]; do sleep 0.01; done; sleep 0.3; echo on; exit 4;;
        1) echo $$ > pid; exit 3;;
    esac"""
    result = box.gpuseat("run", "-n", 3, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (3, "on\n")
    assert box.gpuseat("run", "-n", 2, "--", *APP, "kill").returncode == 128 + signal.SIGKILL


def test_input_goes_to_the_first_copy(box):
    lines = box.succeed("run", "-n", 2, "--", "sh", "-c", 'echo "$GPUSEAT_SEAT_INDEX:$(cat)"', text="in")
    assert sorted(lines.split()) == ["0:in", "1:"]


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_reach_every_copy(box, name):
    script = f"trap 'echo caught; exit 9' {name}; echo ready; while :; do sleep 0.01; done"
    number = signal.Signals[f"SIG{name}"]
    process = box.start([GPUSEAT, "run", "-n", 2, "--", "sh", "-c", script])
    assert [process.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    process.send_signal(number)
    assert (process.communicate(timeout=20)[0], process.returncode) == ("caught\n" * 2, 9)


def test_copies_do_not_outlive_a_killed_gpuseat(box):
    process, _ = box.start_app("-n", 2)
    process.kill()
    box.assert_clean()


@needs_two_cpus
@pytest.mark.parametrize(
    "launcher",
    [OPEN_MPI, [*OPEN_MPI, "--bind-to", "none"], MPICH, [*MPICH, "-bind-to", "core"], [*MPICH, "-pmi-port"]],
    ids=" ".join,
)
def test_field_case_1_real_launchers_spread_their_ranks(box, launcher):
    box.use_gpus(2)
    result = box.call([*launcher, "-n", 2, GPUSEAT, "run", "--", *APP])
    first, second = reports(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in (first, second)] == ["0", "1"]
    assert len(first["cpus"]) == len(second["cpus"]) == len(CPUS) // 2
    assert not set(first["cpus"]) & set(second["cpus"])


@needs_two_cpus
@pytest.mark.parametrize("launcher", [OPEN_MPI, [*MPICH, "-bind-to", "core"]], ids=" ".join)
def test_field_case_9_a_real_launchers_binding_is_widened_to_its_own_mask(box, launcher):
    command = [*launcher, "-n", 1, GPUSEAT, "run", "--", *APP]
    assert reports(box.call(command).stdout)[0]["cpus"] == CPUS
    assert reports(box.call(["taskset", "-c", CPUS[1], *command]).stdout)[0]["cpus"] == [CPUS[1]]


@pytest.mark.parametrize(("compiler", "launcher"), [("mpicc.openmpi", OPEN_MPI), ("mpicc.mpich", MPICH)])
def test_an_mpi_program_starts_and_communicates(box, compiler, launcher):
    source = """#include <mpi.h>
        int main() { int n = 1; MPI_Init(0, 0);
                     MPI_Allreduce(MPI_IN_PLACE, &n, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
                     MPI_Finalize(); return n != 3; }"""
    subprocess.run([compiler, box.write("sum.c", source), "-o", box.path / "sum"], check=True)
    result = box.call([*launcher, "-n", 3, GPUSEAT, "run", "--", "./sum"])
    assert result.returncode == 0, result.stderr
    assert len(box.events("daemon")) == 1
    box.assert_clean()


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH], ids=" ".join)
def test_messages_come_once_a_node_with_the_host(box, launcher):
    box.use_gpus(0)
    for _ in range(2):
        for flags, kind in [([], "warning"), (["--gpus", 0], "error")]:
            stderr = box.call([*launcher, "-n", 4, GPUSEAT, "run", *flags, "--", "true"]).stderr
            assert stderr.count("gpuseat: ") == stderr.count(f"gpuseat: {os.uname().nodename}: {kind}: ") == 1


def test_ranks_without_a_number_claim_different_seats(box):
    box.use_gpus(3)
    ranks = [box.start_app("--local-size", 3)[1] for _ in range(3)]
    assert sorted(rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks) == ["0", "1", "2"]
    assert_refused(box.gpuseat("run", "--local-size", 3, "--", *APP), "are taken")


def test_apptainer_is_told_to_let_the_seat_in(box):
    (box.path / "apptainer").symlink_to("/usr/bin/env")
    lines = box.succeed(
        "run", "--mps", "on", "--", "./apptainer", env={"APPTAINER_BIND": "/data"}
    ).splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert env["APPTAINERENV_CUDA_VISIBLE_DEVICES"] == "0"
    assert env["APPTAINER_BIND"] == "/data," + env["APPTAINERENV_CUDA_MPS_PIPE_DIRECTORY"]
