"""`gpuseat tune` on a stand-in workload, and the profiles that it saves."""

import ctypes
import json
import re
import shutil
import signal
from xml.etree import ElementTree

import make_node
import pytest
from sandbox import APP, CPUS, GPUSEAT, ROOT, assert_refused, reports, wait_until, with_time_enough
from tasks import PROGRAM, meeting, most_at_once, results, seated, write_tasks

WORKLOAD = [*APP[:2], ROOT / "tests/fakes/workload.py"]
SPEED = ["--metric", r"speed: ([\d.]+)"]


needs_landlock = pytest.mark.skipif(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 3, reason="needs Landlock")


def tune(box, *arguments):
    return json.loads(box.succeed("tune", "--json", *arguments))


def setting(found):
    return found["per_gpu"], found["mps"], found["share"], found["connections"]


def test_finds_the_best_setting_and_saves_it(box):
    found = tune(box, *SPEED, "--save", "md", "--", *WORKLOAD, 800)
    assert setting(found["best"]) == (8, True, 25, None)
    assert found["best"]["gain"] == pytest.approx(9.6)
    assert found["trials"] <= 10
    assert {entry["share"] for entry in found["settings"]} <= {None, 50, 25, 13}
    assert any(entry["per_gpu"] > 1 and not entry["mps"] for entry in found["settings"])
    assert re.fullmatch("gpuseat batch --per-gpu 8 .*--share 25 TASKS", found["use"])
    assert "9.60 x" in "".join(ElementTree.parse(box.path / "gpuseat-tune.svg").getroot().itertext())
    assert not list(box.path.glob("gpuseat-tune-*"))
    box.assert_clean()

    write_tasks(box, [f"{meeting(8)}; {PROGRAM}"] * 16)
    tasks = seated(box, results(box, "--profile", "md"))
    assert most_at_once(box) == 8
    assert tasks[0]["env"]["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "25"


def test_a_program_that_leaves_the_gpu_alone_is_named_once_and_gets_no_share(box):
    result = box.gpuseat("tune", "--json", *SPEED, "--", *WORKLOAD, 800, "no-gpu")
    assert result.stderr.count("did not use the GPU") == 1
    assert {setting(entry)[1:] for entry in json.loads(result.stdout)["settings"]} == {(False, None, None)}


def test_one_process_is_a_fine_answer(box):
    text = box.succeed("tune", *SPEED, "--", *WORKLOAD, 80)
    assert "One process is best" in text
    assert "gpuseat batch --per-gpu 1 " in text


def test_no_server_is_left_running_in_a_trial_without_mps(box):
    note = f"echo $GPUSEAT_SEAT_COUNT $CUDA_MPS_PIPE_DIRECTORY >> {box.path}/seen"
    probe = f"ls {box.runtime}/mps-*/control && {note}"
    found = tune(
        box,
        *SPEED,
        "--writable",
        box.write("seen", ""),
        "--",
        "sh",
        "-c",
        f"{probe}; {PROGRAM}; echo speed: 1",
    )
    assert [entry["mps"] for entry in found["settings"]].count(False) == 2
    assert all("mps-" in line for line in (box.path / "seen").read_text().splitlines())


def test_openmm_counts_as_two_clients(box):
    found = tune(box, *SPEED, "--program=openmm", "--connections=8", "--", "echo", "speed: 1")
    assert max(entry["per_gpu"] for entry in found["settings"]) == 6


def test_lower_is_better(box):
    found = tune(box, "--metric", r"time: (\S+)", "--lower-is-better", "--", *WORKLOAD, 800)
    assert setting(found["best"]) == (8, True, 25, None)


def test_tasks_per_hour(box):
    def four_beat_one(scale):
        found = tune(box, "--trials", 2, "--", "sleep", 0.2 * scale)
        alone, four = found["settings"]
        assert (found["unit"], four["per_gpu"]) == ("tasks/hour", 4)
        assert alone["value"] <= 18000 / scale
        return 18000 / scale < four["value"] <= 4 * 18000 / scale

    with_time_enough(four_beat_one)


def test_a_check_rejects_other_results(box):
    found = tune(box, *SPEED, "--check", "cat result", "--", *WORKLOAD, 800, "fragile")
    assert found["best"]["share"] != 25
    assert all("differ" in entry["rejected"] for entry in found["settings"] if entry["share"] == 25)
    assert any(entry["rejected"] for entry in found["settings"])


def test_copies_never_touch_the_users_files(box):
    for name in ["named.txt", "data/deep/x"]:
        box.write(name, "mine")
    script = (
        'test "$(cat "$0" data/deep/x)" = minemine && echo 1 | tee "$0" data/deep/x && echo speed: 5 > md.log'
    )
    flags = [*SPEED, "--trials", 2, "--input", "data", "--workdir", "kept"]
    found = tune(box, *flags, "--", "sh", "-c", script, "named.txt")
    assert [entry["value"] for entry in found["settings"]] == [5, 20]
    assert [(box.path / name).read_text() for name in ["named.txt", "data/deep/x"]] == ["mine"] * 2
    assert len(list(box.path.glob("kept/*/trial-2/*/md.log"))) == 4


@needs_landlock
@pytest.mark.parametrize(
    "way",
    [
        'echo trial > "$HOME/results/mine"',
        "echo trial >> ../../../results/mine",
        'echo trial > "$(cat settings)"',
        'cd "$(dirname "$0")" && echo trial > results/mine',
        'ln -s "$OUT" link && echo trial > link',
        'ln "$OUT" link && echo trial > link',
        'echo trial > new && mv new "$OUT"',
        'truncate -s 0 "$OUT"',
        'rm -r "$HOME/results"',
    ],
)
def test_nor_can_they_however_they_come_by_the_name(box, way):
    box.write("settings", box.write("results/mine", "mine"))
    box.write("app", f"#!/bin/sh\n{way}\n")
    (box.path / "app").chmod(0o755)
    result = box.gpuseat("tune", "--input=settings", "--", "./app", env={"OUT": f"{box.path}/results/mine"})
    assert_refused(result, "--writable")
    assert (box.path / "results/mine").read_text() == "mine"


@needs_landlock
@pytest.mark.parametrize("flags", [[], ["--mpi", "--launcher=mpirun.mpich"]])
def test_they_read_anything_and_write_to_caches_temporary_files_and_what_is_allowed(box, flags):
    data, allowed = box.write("data", "speed: 5"), box.write("out/log", "")
    script = f'echo 1 > ~/.cache/kernel && mv "$(mktemp)" here && echo $TMPDIR > {allowed} && cat {data}'
    tune(box, *SPEED, *flags, "--trials=2", "--writable=out", "--", "sh", "-c", f"{script} && ! rm {data}")
    temporary = (box.path / "out/log").read_text().strip()
    assert temporary and not (box.path / temporary).exists()


@pytest.mark.parametrize(
    "argument", ["{}/mine", "--out={}/mine", "{}", "{}/prefix", "x > $HOME/out/mine", "~/out"]
)
def test_where_they_cannot_be_kept_from_it_a_path_of_the_users_is_refused(box, argument):
    box.write("out/mine", "mine")
    flags = [*SPEED, "--trials=2", "--program=container"]
    command = ["--", "echo", "speed: 1", "/dev/null", argument.format(box.path / "out")]
    assert_refused(box.gpuseat("tune", *flags, *command), f"{box.path}/out", "--writable")
    assert not list(box.path.glob("gpuseat-tune-*"))
    tune(box, *flags, "--writable=out", *command)


def test_mpi_ranks(box):
    script = 'test "$GPUSEAT_SEAT_INDEX" != 0 || echo time: $((GPUSEAT_SEAT_COUNT == 2 ? 3 : 10))'
    flags = ["--mpi", "--launcher", "mpirun.mpich", "--metric", r"time: (\d+)", "--lower-is-better"]
    found = tune(box, *flags, "--max-per-gpu", 4, "--trials", 4, "--", "sh", "-c", script)
    assert (found["best"]["per_gpu"], found["best"]["value"]) == (2, 3)
    assert found["use"].startswith("mpirun.mpich -n 2 gpuseat run")
    box.assert_clean()


def test_the_budget_holds(box):
    def tuned(scale):
        program = ["flock", box.write("lock", ""), "sleep", 0.7 * scale]
        result = box.gpuseat("tune", "--json", f"--budget={3 * scale}s", "--", *program)
        return "do not fit in the budget" not in result.stderr and result

    result = with_time_enough(tuned)
    assert json.loads(result.stdout)["trials"] < 4
    assert "raise --budget" in result.stderr


def test_an_interrupt_leaves_nothing_running(box):
    process = box.start([GPUSEAT, "tune", "--mps", "on", "--", *APP, "sleep=60"])
    assert wait_until(lambda: box.events("client"))
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 143
    assert box.terminated()
    box.assert_clean()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["no program"]),
        (["--metric", "(", "--", "true"], ["not a regular expression"]),
        (["--metric", "gromacs", "--", "echo", "hello"], ["finds no positive number"]),
        (["--", "sh", "-c", "echo no input; exit 4"], ["alone", "status 4", "no input"]),
        (["--", "no-such-program"], ["cannot find the program"]),
        (["--check", "false", "--", "true"], ["--check failed"]),
        (["--input", "missing", "--", "true"], ["does not exist"]),
        (["--budget", "1s", "--", "sleep", "30"], ["budget"]),
        (["--lower-is-better", "--", "true"], ["needs --metric"]),
        (["--save", "/proc/x/p", "--", "true"], ["cannot be written"]),
    ],
)
def test_bad_input(box, arguments, words):
    assert_refused(box.gpuseat("tune", *arguments), *words)
    box.assert_clean()


@pytest.fixture
def profile(box):
    return shutil.copy(ROOT / "tests/samples/profile-v1.toml", box.path)


def test_the_profile_of_version_1_opens(box, profile):
    ranks = reports(box.succeed("run", "-n", 2, "--profile", profile, "--", *APP))
    assert len(box.plan("--profile", profile)["seats"]) == 8
    assert ranks[0]["env"]["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "25"
    assert ranks[0]["env"]["CUDA_DEVICE_MAX_CONNECTIONS"] == "1"


def test_flags_and_variables_beat_a_profile_which_beats_files(box, profile):
    box.write(".config/gpuseat/config.toml", "share = 13\n")
    share = lambda *flags, **options: box.plan("-n", 8, *flags, **options)["seats"][0]["share"]  # noqa: E731
    assert share() == 13
    assert share("--profile", profile) == 25
    assert share("--profile", profile, env={"GPUSEAT_SHARE": "50"}) == 50


def test_a_profile_from_another_model_is_checked_again(box, profile):
    box.use_node(make_node.Node(1, 1, CPUS[-1] + 1, 1, make_node.on(make_node.A100, [0])))
    assert "H100" in " ".join(box.plan("--profile", profile)["warnings"])
    box.use_gpus(1)
    box.write("a100.toml", 'gpu-model = "NVIDIA A100"\nper-gpu = 6\nshare = 33\n')
    assert_refused(box.gpuseat("run", "--profile", "a100.toml", "--", "true"), "33", "a100.toml")


def test_a_job_script_takes_a_profile(box, profile):
    script = box.succeed(
        "script", "--scheduler", "slurm", "--gpus-per-node", 2, "--profile", profile, "--", "./app"
    )
    assert "--ntasks-per-node=16" in script
    assert "--share 25" in script or "--profile" in script
