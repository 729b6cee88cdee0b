"""`gpuseat batch` never loses, overwrites or skips a result when its inputs change between runs."""

import json
import shutil

import pytest
from edits import Editor
from sandbox import GPUSEAT, ROOT, assert_refused
from tasks import results, write_tasks


def test_random_edits_between_kills(box):
    """bench/batch_edits.py goes on for longer."""
    Editor([GPUSEAT, "batch", "--mps=off"], box.path, box.env, seed=1).run(25)


def test_a_directory_is_not_given_to_a_later_task(box):
    command = ["--each", "in/*", "--workdir", "out/{name}", "--", "cp", "{}", "copy"]
    box.write("in/a.txt", "first")
    box.succeed("batch", *command)
    (box.path / "in/a.txt").unlink()
    box.write("in/a.dat", "second")
    assert_refused(box.gpuseat("batch", *command), "'out/a'", "no longer listed")
    assert (box.path / "out/a/copy").read_text() == "first"
    box.succeed("batch", "--shared-workdir", *command)
    assert (box.path / "out/a/copy").read_text() == "second"


def test_base_keeps_what_name_cuts_off(box):
    for name in ("T0.5", "T0.7"):
        box.write(f"runs/{name}/in", "")
    assert_refused(box.gpuseat("batch", "--each=runs/*", "--workdir=out/{name}", "--", "true"), "{base}")
    assert_refused(box.gpuseat("batch", "--each=runs/*", "--", "true", "{name}"), "the same {name}")
    box.succeed("batch", "--each=runs/*/", "--workdir=out/{base}", "--", "true")
    assert sorted(path.name for path in (box.path / "out").iterdir()) == ["T0.5", "T0.7"]


def test_other_variables_run_a_task_again(box):
    write_tasks(box, ["echo $A$B >> ran"])
    for flags in ["A=1 B=1", "B=1 A=1", "A=1 B=2", "A=1 B=1"]:
        assert results(box, *(f"--env={one}" for one in flags.split()))["tasks"][0]["id"] == 1
    assert (box.path / "ran").read_text().split() == ["11", "12", "11"]
    assert box.succeed("batch", "--count=done", "tasks") == "1\n"


def test_an_edited_input_runs_again_and_one_that_its_task_changed_does_not(box):
    command = ["batch", "--slots=1", "--each=in/*", "--", "sh", "-c", 'cat "$0" >> ran; echo done >> "$0"']
    box.write("in/a", "a\n")
    box.write("in/b", "b\n")
    box.succeed(*command)
    box.write("in/a", "a\ndone\n")
    box.write("in/b", "c\ndone\n")
    assert "1 task will run again, since input files have changed" in box.gpuseat(*command).stderr
    box.succeed(*command)
    assert (box.path / "ran").read_text().split() == ["a", "b", "c", "done"]


@pytest.mark.parametrize("barrier", ["wait", "#DISBATCH BARRIER"])
def test_a_task_behind_a_barrier_runs_again_after_one_before_it(box, barrier):
    write_tasks(box, ["test -e mended && echo 1 > part", barrier, "touch part; cp part merged"])
    assert results(box, status=1)["done"] == (barrier != "wait")
    box.write("mended", "")
    assert results(box, "--retry-failed")["done"] == 2
    assert (box.path / "merged").read_text() == "1\n"


def test_a_task_is_done_only_where_it_ran_and_a_project_may_move(box):
    box.write("p/tasks", "echo x >> ran\n")
    box.write("p/b/keep", "")
    runs = "gpuseat batch tasks && gpuseat batch --workdir 'o/{id}' tasks && (cd b && gpuseat batch ../tasks)"
    result = box.call(["sh", "-c", f"cd p && {runs} && cd .. && mv p q && cd q && {runs}"])
    assert (result.returncode, result.stderr.count("run here anew")) == (0, 2)
    assert [(box.path / "q" / place / "ran").read_text() for place in (".", "o/1", "b")] == ["x\n"] * 3
    assert box.succeed("batch", "--status", "q/tasks").startswith("1 done")


@pytest.mark.parametrize("flags", ["", "--journal=w/j", "--workdir=w/run-{id}", "--workdir={}.out/x"])
def test_a_pattern_never_matches_our_own_files(box, flags):
    box.write("w/a", "")
    for _ in range(2):
        output = box.succeed("batch", "--json", *flags.split(), "--each={w/*,b*,*/*/*.log}", "--", "true")
        assert [task["input"] for task in json.loads(output)["tasks"]] == ["w/a"]


def test_a_stream_goes_on_with_the_journal_that_knows_its_tasks(box):
    for words in ("b c", "x", "a b c d", "a b c d"):
        box.succeed(
            "batch", "--slots=1", "-", text="".join(f"echo {word} >> ran\n" for word in words.split())
        )
    assert (box.path / "ran").read_text().split() == ["b", "c", "x", "a", "d"]
    assert len(list(box.path.glob("batch-*.gpuseat"))) == 2


def test_a_journal_of_version_1_keeps_its_ids_through_an_edit(box):
    shutil.copytree(ROOT / "tests/samples/journal-v1", box.path, dirs_exist_ok=True)
    write_tasks(box, ["echo new", *(box.path / "tasks").read_text().splitlines()])
    tasks = results(box, status=1)["tasks"]
    assert [(task["id"], task["attempts"]) for task in tasks] == [
        (6, 1), (1, 1), (2, 1), (3, 2), (4, 1), (5, 2), (7, 1),
    ]  # fmt: skip


def test_the_journal_of_version_2_opens(box):
    shutil.copytree(ROOT / "tests/samples/journal-v2", box.path, dirs_exist_ok=True)
    words = ["--workdir=out/{T}", "--journal=grid.gpuseat", "--", "./sim", "{T}"]
    tasks = json.loads(box.succeed("batch", "--status", "--json", "--grid=T=290,300,310", *words))["tasks"]
    assert [(task["id"], task["state"], task["peak_gpu_memory_mib"], task["reason"]) for task in tasks] == [
        (3, "pending", None, None),
        (1, "done", 2048, None),
        (2, "failed", None, "ran out of GPU memory"),
    ]
