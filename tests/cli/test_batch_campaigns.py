"""`gpuseat batch`: grids, tables, scripts, tasks of different sizes, MPI tasks and results."""

import csv
import io
import json
import shlex

import pytest
from sandbox import APP, GPUSEAT, assert_refused, needs_two_cpus, reports, wait_until, with_time_enough
from tasks import PROGRAM, logs, meeting, most_at_once, results, seated, write_tasks

SHOW = ["printf", "<%s>"]


def campaign(box, *words, status=0):
    result = box.gpuseat("batch", "--json", *words)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_inputs_tables_and_grids_combine_and_a_value_stays_one_argument(box):
    box.write("in/a", "")
    box.write("t.csv", '\ufeffMy runs;\r\n\r\nlabel;note\r\n"x; $(touch hacked) \'";\r\n;\r\n*;n\r\n')
    flags = ["--each", "in/*", "--table", "t.csv", "--grid", "seed=1..2"]
    batch = campaign(box, *flags, "--", *SHOW, "{}", "{label}", "s{seed}")
    labels = ["x; $(touch hacked) '", "*"]
    assert logs(box, batch) == [f"<in/a><{label}><s{seed}>" for label in labels for seed in (1, 2)]
    assert batch["tasks"][3]["parameters"] == {"label": "*", "note": "n", "seed": "2"}
    assert not (box.path / "hacked").exists()


def test_a_dry_run_prints_the_tasks_and_makes_nothing(box):
    words = ["--workdir", "out/{T}", "--task-cores=1", "--", "echo", "{T}"]
    before = set(box.path.iterdir())
    assert box.succeed("batch", "--dry-run", "--grid", "T=a b", *words) == (
        "echo 'a b'  # task 1, cores=1, in out/a b\n"
    )
    assert set(box.path.iterdir()) == before
    box.succeed("batch", "--grid", "T=1", *words)
    assert box.succeed("batch", "--dry-run", "--grid", "T=0,1", *words).splitlines() == [
        "echo 0  # task 2, cores=1, in out/0",
        "echo 1  # task 1, done, cores=1, in out/1",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--grid T=1 -- touch ran {t2}", ["{t2} is not a placeholder", "{T}"]),
        ("--each t.csv --workdir {nmae} -- touch ran", ["{nmae}", "{name}"]),
        ("--grid T=1 --table t.csv -- touch ran {T}", ["'T' is given by both"]),
        ("--grid a=1..9999 --grid b=1..9999 -- touch ran {a} {b}", ["more than 10000000"]),
        ("--grid T=1,2 --grid s=1,2 --workdir {T} -- touch ../ran {s}", ["would both run in", "{id}"]),
        ("--grid gpus=many -- touch ran", ["--grid gpus", "not a number of GPUs"]),
        ("--grid T=1", ["needs a program"]),
        ("--csv t.csv", ["is a table", "--table t.csv"]),
        ("--metric x tasks", ["--csv or --json"]),
        ("--shell nosh tasks", ["--shell", "not found"]),
        ("--task-ranks 2 --task-launcher 'norun {ranks}' tasks", ["'norun' is not on PATH"]),
    ],
)
def test_bad_campaigns(box, arguments, words):
    box.write("t.csv", "T,seed\n300,1\n")
    write_tasks(box, ["touch ran"])
    assert_refused(box.gpuseat("batch", *shlex.split(arguments)), *words)
    assert not (box.path / "ran").exists()


def test_braces_that_are_the_programs_own_are_doubled(box):
    box.write("a.txt", "A\n")
    assert logs(box, campaign(box, "--each", "a.txt", "--", "awk", "{{print}}")) == ["A\n"]


def test_lines_are_bashs_unless_a_shell_is_named(box):
    write_tasks(box, ["{ echo ${BASH_VERSION:+bash}; exit 3; } &> out"])
    assert results(box, status=1)["tasks"][0]["status"] == 3
    assert (box.path / "out").read_text() == "bash\n"
    write_tasks(box, ["echo ${BASH_VERSION:-other}"])
    assert logs(box, results(box, "--shell", "dash")) == ["other\n"]


def test_a_line_in_the_background_keeps_its_status(box):
    write_tasks(box, ["nohup sh -c 'exit 4' > /dev/null 2>&1 &"])
    assert results(box, status=1)["tasks"][0]["status"] == 4


def test_disbatchs_directives(box):
    lines = [
        "PREFIX ( echo ",
        "SUFFIX  ) >> ran",
        "REPEAT 2 start 10 step 5 $DISBATCH_REPEAT_INDEX",
        "BARRIER",
    ]
    write_tasks(box, [*(f"#DISBATCH {line}" for line in lines), "last"])
    results(box, "--slots=3")
    ran = (box.path / "ran").read_text().split()
    assert (sorted(ran[:2]), ran[2:]) == (["10", "15"], ["last"])


@needs_two_cpus
def test_each_task_gets_what_it_states(box):
    box.use_driver(2)
    needs = ["gpus=2", "gpus=0", "gpus=1/2", "cores=2"]
    write_tasks(box, [f"{PROGRAM} #gpuseat {need}" for need in needs])
    both, none, part, wide = seated(box, results(box, "--cpus=0,1"))
    assert (both["env"]["GPUSEAT_SEAT_GPUS"], both["server"], both["cpus"]) == ("0,1", None, [0, 1])
    assert (none["env"]["CUDA_VISIBLE_DEVICES"], none["server"], len(none["cpus"])) == ("", None, 1)
    assert (part["state"], len(part["cpus"])) == ("ACTIVE", 1)
    assert (wide["cpus"], wide["env"]["OMP_NUM_THREADS"]) == ([0, 1], "2")
    box.assert_clean()


def test_tasks_are_packed_by_their_memory_and_a_misfit_is_named_first(box):
    box.use_driver(1)
    box.write("t.csv", "n,gpu-mem\n0,15G\n" + "".join(f"{n},4G\n" for n in range(1, 7)))
    result = box.gpuseat("batch", "--per-gpu=6", "--table=t.csv", "--", "sh", "-c", meeting(3), "{n}")
    assert "gpu-mem=15G, and no GPU has more than 14336 MiB free" in result.stderr.splitlines()[0]
    assert (result.returncode, most_at_once(box)) == (1, 3)
    assert "6 done, 1 to do" in result.stderr


@needs_two_cpus
@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpirun.mpich"])
@pytest.mark.parametrize("in_line", [False, True])
def test_the_ranks_of_a_task_stay_in_its_seat(box, launcher, in_line):
    box.use_two_sockets()
    # Each task waits for the other's ranks, so both cards are in use.
    program = f"sh -c '{PROGRAM}; {meeting(4)}'"
    write_tasks(box, [f"{launcher} -n 2 {program}" if in_line else program] * 2)
    flags = [] if in_line else ["--task-ranks=2", "--task-launcher", launcher + " -n {ranks}"]
    batch = results(box, "--per-gpu=1", "--mem=none", *flags)
    for task, log in zip(batch["tasks"], logs(box, batch), strict=True):
        gpu = int(task["gpus"])
        seen = [(rank["cpus"], rank["env"]["CUDA_VISIBLE_DEVICES"], rank["state"]) for rank in reports(log)]
        assert seen == [([gpu], str(gpu), "ACTIVE")] * 2
        assert "gpuseat:" not in log
    assert len(box.events("daemon")) == 2
    box.assert_clean()


@needs_two_cpus
def test_ranks_divide_the_gpus_of_their_task(box):
    box.use_two_sockets()
    flags = ["--grid=ranks=2", "--task-gpus=2", "--task-launcher=mpirun.mpich -n {ranks}"]
    ranks = reports(logs(box, campaign(box, *flags, "--", *APP))[0])
    assert [(rank["cpus"], rank["env"]["GPUSEAT_SEAT_GPUS"]) for rank in ranks] == [([0], "0"), ([1], "1")]


def test_the_ranks_of_a_task_get_its_variables_and_no_argument_shows_them(box):
    box.write("launch", '#!/bin/sh\necho "$*" > arguments; shift; exec "$@"')
    write_tasks(box, ["printenv KEY"])
    batch = results(
        box, "--task-ranks=2", "--per-gpu=1", "--task-launcher=sh launch {ranks}", "--env=KEY=s3cret"
    )
    assert logs(box, batch) == ["s3cret\n"]
    assert "s3cret" not in (box.path / "arguments").read_text()


def test_results_have_parameters_reasons_and_the_tasks_own_figure(box):
    words = [
        "--grid=x=-1.5,2,=3",
        "--",
        "sh",
        "-c",
        'echo E: 9; echo "E: $0"; [ "$0" != 2 ] || kill -SEGV $$',
        "{x}",
    ]
    output = box.gpuseat("batch", "--csv", "--metric", r"E: (-?[\d.]+)", *words).stdout
    rows = [(row["x"], row["metric"], row["reason"]) for row in csv.DictReader(io.StringIO(output))]
    assert rows == [("-1.5", "-1.5", ""), ("2", "2.0", "signal 11 (Segmentation fault)"), ("'=3", "9.0", "")]
    status = box.succeed("batch", "--status", *words)
    assert "Segmentation fault" in status
    assert "ends with:\n    E: 9\n    E: 2\n" in status


def test_each_metric_has_a_column_and_is_from_the_last_attempt(box):
    box.write("tasks", "echo loss: 1; echo gain: 2\ntest -e once || { touch once; echo loss: 9; false; }\n")
    metrics = ["--metric", r"loss: (\S+)", "--metric", r"gain: (\S+)"]
    result = box.gpuseat("batch", "--csv", "--retries=1", *metrics, "tasks")
    rows = [(row["metric"], row["metric_2"]) for row in csv.DictReader(io.StringIO(result.stdout))]
    assert rows == [("1.0", "2.0"), ("", "")]
    assert "Task 2 ran more than once" in result.stderr


def test_peak_memory_is_that_of_all_the_tasks_processes(box):
    box.use_driver(1)
    hold = f'sh -c "echo \\$\\$ >> pids; exec {PROGRAM} until=go"'
    write_tasks(box, ["sh both", "true"])
    box.write("both", f"{hold} & setsid -w {hold}; wait")
    pids = box.write("pids", "")

    def peak(seconds):
        batch = box.start([GPUSEAT, "batch", "--json", "--fresh", "tasks"])
        found = wait_until(lambda: len(words := (box.path / pids).read_text().split()) == 2 and words)
        box.set_load(f"client={found[0]}:700 process={found[1]}:300 process=1:5000")
        box.call(["sh", "-c", f"sleep {seconds}; touch go"])
        tasks = json.loads(batch.communicate()[0])["tasks"]
        box.call(["sh", "-c", "rm go; : > pids"])
        return [task["peak_gpu_memory_mib"] for task in tasks] == [1000, None]

    with_time_enough(peak)


def test_scripts_can_tell_work_that_remains_from_failure(box):
    write_tasks(box, ["true", "false", "true"])
    assert box.gpuseat("batch", "--halt", "--slots=1", "--unfinished-status=75", "tasks").returncode == 75
    assert [box.succeed("batch", "--count", what, "tasks") for what in ("left", "done", "failed")] == [
        "1\n"
    ] * 3
    assert box.gpuseat("batch", "--unfinished-status=75", "tasks").returncode == 1


def test_batches_that_join_share_the_tasks_and_wait_for_no_other(box):
    write_tasks(box, [f"echo a >> ran; {PROGRAM} until=go", "echo b >> ran"])
    first = box.start([GPUSEAT, "batch", "--join", "--slots=1", "tasks"])
    assert wait_until((box.path / "ran").exists)
    assert results(box, "--join")["running"] == 1
    box.release()
    assert first.wait(60) == 0
    assert (box.path / "ran").read_text() == "a\nb\n"
