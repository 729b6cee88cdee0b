"""A task file is a list: it leaves what bash would, or it is refused."""

import collections
import os
import random
import shutil

import pytest
from sandbox import GPUSEAT, SANITIZED, assert_refused, wait_until
from task_files import Comparison, generate
from tasks import PROGRAM, logs, results, write_tasks


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_file_is_refused_or_leaves_what_bash_does(box, seed):
    """GPUSEAT_TEST_FILES=500 makes 2,000 files in all."""
    chance, comparison = random.Random(seed), Comparison([GPUSEAT], box.path, box.env)
    count = int(os.environ.get("GPUSEAT_TEST_FILES", 15 if SANITIZED else 60))
    verdicts = collections.Counter(comparison.check(generate(chance)) for _ in range(count))
    print(verdicts)
    assert verdicts["same"] >= (1 if SANITIZED else count / 5) and verdicts["refused"] > 0


def test_a_script_whose_runs_end_in_ampersands(box):
    script = """#!/bin/bash
        set -eu
        cd "$(dirname "$0")"
        mkdir -p out
        export T=300
        run() { sleep 0.1; echo "$T $1" > "out/$1"; }
        run a &
        T=310
        run \\
          b &
        wait
        cat out/a out/b > total
        """
    box.write("work/runs.sh", script)
    box.succeed("batch", "--slots=3", "work/runs.sh")
    assert (box.path / "work/total").read_text() == "300 a\n310 b\n"


def test_a_refusal_comes_before_the_wait_for_a_gpu_and_leaves_nothing(box):
    box.use_driver(1)
    box.start_app("--reserve=1")
    write_tasks(box, ["touch ran", "./app $1"])
    assert_refused(box.gpuseat("batch", "--reserve=1", "tasks", timeout=60), "line 2 of 'tasks' uses $1")
    assert not list(box.path.glob("tasks.*")) and not (box.path / "ran").exists()


@pytest.mark.parametrize(
    "line", ["cd nowhere", "source fails.sh", "source exits.sh", "module load none", ". masks.sh"]
)
@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_set_up_that_fails_fails_the_tasks_below_it(box, line, shell):
    for name, text in {
        "fails.sh": "false",
        "exits.sh": "exit 0",
        "masks.sh": "CUDA_VISIBLE_DEVICES=7",
    }.items():
        box.write(name, text)
    write_tasks(box, ["true", line, "touch ran"])
    batch = results(box, "--shell", shell, status=1, env={"PATH": f"{box.env['PATH']}:."})
    assert [task["state"] for task in batch["tasks"]] == ["done", "failed"]
    assert "the set-up on line 2 failed" in logs(box, batch)[1]
    assert not (box.path / "ran").exists()


@pytest.mark.parametrize("separator", ["\n", "; "])
def test_a_variable_that_a_sourced_file_does_not_set_fails_its_task(box, separator):
    box.write("env.sh", "SET=1\n")
    write_tasks(box, [f"source env.sh{separator}echo $SET", f"source env.sh{separator}touch ran$UNSET | cat"])
    assert logs(box, results(box, status=1)) == [
        "1\n",
        "gpuseat: $UNSET is not set; write ${UNSET:-} if it may be empty\n",
    ]
    assert not (box.path / "ran").exists()


@pytest.mark.parametrize("program", ["micromamba", "conda"])
@pytest.mark.parametrize("separator", ["\n", " && "])
def test_an_environment_is_activated(box, program, separator):
    found = shutil.which(program) or pytest.skip(f"needs {program}")
    box.write("md/conda-meta/history", "")
    write_tasks(box, [f"{program} activate {box.path}/md{separator}printenv CONDA_PREFIX"])
    path = {"PATH": f"{box.env['PATH']}:{os.path.dirname(found)}"}
    assert logs(box, results(box, env=path))[0].endswith(f"{box.path}/md\n")


@pytest.mark.parametrize(
    "lines",
    [
        ["export TOKEN=s3cret", "{}"],
        ["TOKEN=s3cret {} > out"],
        ["echo s3cret > key; {}"],
        ["run() { TOKEN=s3cret {}; }", "run"],
        ["{} <<< s3cret"],
    ],
)
def test_no_secret_is_in_any_arguments(box, lines):
    write_tasks(box, [line.replace("{}", f"{PROGRAM} until=go") for line in lines])
    batch = box.start([GPUSEAT, "batch", "--mps=on", "tasks"])
    assert wait_until(lambda: box.events("client"))
    assert "s3cret" not in box.call(["ps", "-ww", "-o", "args", *box.processes()]).stdout
    box.release()
    assert batch.wait(60) == 0


@pytest.mark.parametrize("ending", ["2>&1 | tee log-@", "> log-@ 2>&1", "2> log-@; true"])
def test_a_task_that_lacked_gpu_memory_beside_others_is_not_done_with_status_0(box, ending):
    crowded = "echo >> begun; until [ $(wc -l < begun) -ge 2 ]; do sleep 0.05; done"
    box.write(
        "fold",
        f"{crowded}\n[ $1 = b ] && mkdir once && echo CUDA out of memory >&2 || touch result-$1\necho bye",
    )
    write_tasks(box, [f"sh fold {name} {ending.replace('@', name)}" for name in "ab"])
    result = box.gpuseat("batch", "--slots=2", "tasks")
    assert (result.returncode, len(list(box.path.glob("result-*")))) == (0, 2)
    assert "Task 2 ran more than once" in result.stderr


@pytest.mark.parametrize(
    ("output", "state"),
    [
        ("CUDA out of memory\\ntrying with half", "done"),
        ("ran out of memory, skipping batch\\nbye", "failed"),
    ],
)
def test_alone_a_complaint_counts_only_if_the_program_gave_up(box, output, state):
    write_tasks(box, [f"printf '{output}'"])
    task = results(box, status=int(state == "failed"))["tasks"][0]
    assert (task["state"], task["attempts"]) == (state, 1)


def test_a_line_that_differs_only_in_a_number_from_the_one_above_is_examined_too(box):
    box.write("tasks", "".join(f"env CUDA_VISIBLE_DEVICES=-{number} ./app\n" for number in (1, 1, 2)))
    assert "line 3 of" in box.gpuseat("batch", "--dry-run", "tasks").stderr
