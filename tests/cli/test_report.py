import json
import os
import re
import shlex
import shutil
import signal
from html.parser import HTMLParser
from pathlib import Path

import make_recordings
import pytest
from sandbox import (
    APP,
    FULL_LOAD,
    GPUSEAT,
    MPICH,
    OPEN_MPI,
    ROOT,
    SMALL_LOAD,
    WRAPPERS,
    assert_refused,
    wait_until,
)
from tasks import PROGRAM, write_tasks

RECORD = ["--report", "rep", "--report-interval", "0.15"]
SAMPLE = ROOT / "tests/samples/recording-v1"
IDLE = {"sm_percent": 0, "utilisation_percent": 0, "process_count": 0, "mps_client_count": 0}
SMALL = IDLE | {"sm_percent": 21, "utilisation_percent": 91, "process_count": 1}
FULL = SMALL | {"sm_percent": 97, "memory_used_mib": 500, "memory_total_mib": 1000}


def summary(box, *arguments):
    return json.loads(box.succeed("report", "--json", *(arguments or ["rep"])))


def recordings(box):
    return list(box.path.glob("rep/*.recording"))


def wait_for_samples(box, count):
    assert wait_until(lambda: any(path.read_text().count("\nsample") >= count for path in recordings(box)))


def made_up(box, load, gpus=1, name="rep/a", host="n1", seconds=100, **more):
    text = "".join(make_recordings.recording(host, gpus, range(1, seconds + 1), load, **more))
    box.write(f"{name}.recording", text)
    return text


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.mark.parametrize("launcher", [[], [*OPEN_MPI, "-n", 4], [*MPICH, "-n", 4]])
def test_one_recorder_serves_all_ranks_and_ends_with_them(box, launcher):
    box.use_driver(2)
    box.set_load(f"{SMALL_LOAD} process={os.getpid()}:5", "")
    job = box.start(
        [*launcher, GPUSEAT, "run", *([] if launcher else ["-n4"]), *RECORD, "--", *APP, "until=go"]
    )
    assert all(json.loads(job.stdout.readline()) for _ in range(4))
    wait_for_samples(box, 16)
    assert list(box.processes().values()).count("gpuseat-report") == 1
    box.release()
    assert (job.wait(), job.stderr.read()) == (0, "")
    box.assert_clean()
    found = summary(box)
    assert (len(recordings(box)), found["seats"], found["notes"]) == (1, 4, [])
    assert [(gpu["used"], gpu["whole"]["sm_percent"]) for gpu in found["gpus"]] == [(True, 21), (False, 0)]
    assert found["gpus"][0]["programs"] == [Path("/proc/self/comm").read_text().strip()]
    assert [advice["id"] for advice in found["advice"]] == ["unused-gpu", "share"]
    assert (box.runtime / "recorders").read_text() == ""


def test_batch_records_its_slots(box):
    box.use_driver(1)
    box.set_load(SMALL_LOAD)
    write_tasks(box, [f"{PROGRAM} until=go"] * 4)
    batch = box.start([GPUSEAT, "batch", "--slots=2", *RECORD, "tasks"])
    wait_for_samples(box, 8)
    box.release()
    assert batch.wait() == 0
    found = summary(box)
    assert (found["seats"], found["advice"][0]["command"]) == (
        2,
        shlex.join(["gpuseat", "batch", *RECORD, "--per-gpu", "auto", "tasks"]),
    )


def test_a_killed_job_leaves_a_readable_recording(box):
    box.use_driver(1)
    box.set_load(FULL_LOAD)
    box.start_app(*RECORD)
    wait_for_samples(box, 3)
    for pid in sorted(box.processes(), reverse=True):
        os.kill(pid, signal.SIGKILL)
    found = summary(box)
    assert found["working"]["sm_percent"] == 97
    assert "was killed" in found["notes"][0]


def test_the_recorder_outlasts_a_warning_signal_and_a_lost_gpu(box):
    box.use_driver(1)
    box.set_load(FULL_LOAD)
    app, _ = box.start_app(*RECORD)
    wait_for_samples(box, 2)
    os.kill(box.pid_of("gpuseat-report"), signal.SIGTERM)
    box.set_load("lost=1")
    assert wait_until(lambda: "problem" in recordings(box)[0].read_text())
    app.kill()
    box.assert_clean()
    assert summary(box)["notes"] == ["GPU 0: the GPU no longer answers"]


def test_without_a_driver_the_job_runs_and_the_report_says_why_it_is_empty(box):
    assert box.gpuseat("run", *RECORD, "--", "sh", "-c", "exit 3").returncode == 3
    found = summary(box)
    assert (found["gpus"][0]["used"], found["whole"]["sm_percent"]) == (None, None)
    assert "not loaded" in found["notes"][0]


def test_a_program_does_not_inherit_the_recording(box):
    script = "gpuseat run -- true; ls /proc/self/fd"
    assert box.succeed("run", "--", "sh", "-c", script, env={"GPUSEAT_REPORT": "rep"}).split() == list("0123")
    assert len(recordings(box)) == 1


ADVICE = {
    "share": lambda gpu, time: SMALL,
    "full": lambda gpu, time: FULL,
    "full ": lambda gpu, time: SMALL | {"bandwidth_percent": 80, "process_count": 8, "mps_client_count": 8},
    "use-mps": lambda gpu, time: SMALL | {"process_count": 8},
    "use-mps ": lambda gpu, time: SMALL | {"process_count": 3, "mps_client_count": 2},
    "unused-gpu full": lambda gpu, time: IDLE if gpu else FULL,
    "full idle-start": lambda gpu, time: FULL if time > 20 else IDLE,
    "full idle-end": lambda gpu, time: FULL if time < 80 else IDLE,
    "share imbalance": lambda gpu, time: FULL if gpu else SMALL,
    "full throttled": lambda gpu, time: FULL | {"throttled_heat_percent": 100 * (time < 20)},
    "full memory": lambda gpu, time: FULL | {"memory_used_mib": 950 if time == 7 else 5},
    "load-unknown idle-start": lambda gpu, time: {"utilisation_percent": 95, "process_count": time > 30},
    "load-unknown": lambda gpu, time: {"utilisation_percent": 95},
    "share ": lambda gpu, time: {"utilisation_percent": 30},
}


@pytest.mark.parametrize("ids", ADVICE)
def test_advice(box, ids):
    made_up(box, ADVICE[ids], gpus=2)
    advice = summary(box)["advice"]
    assert [one["id"] for one in advice] == ids.split()
    text = box.succeed("report", "rep")
    assert all(one["verdict"] in text and re.search(r"\d", one["evidence"]) for one in advice)


def test_the_command_to_try_keeps_the_ranks(box):
    text = made_up(box, ADVICE["use-mps"], gpus=2, command="./app 'a b'")
    assert summary(box)["advice"][0]["command"] == "gpuseat run -n 2 --mps on -- ./app 'a b'"
    box.write("rep/a.recording", text.replace("\trun\t", "\trank\t"))
    assert summary(box)["advice"][0]["command"] == "LAUNCHER gpuseat run --mps on -- ./app 'a b'"


@pytest.mark.parametrize("launcher", [[], [*OPEN_MPI, "-n", "2"], [*MPICH, "-n", "2"]])
def test_the_command_to_try_is_the_users_own_and_runs(box, launcher):
    box.use_driver(1)
    box.set_load(f"{SMALL_LOAD} process=1:9 process=2:9")
    flags = [*([] if launcher else ["-n", "2"]), "--env", "A=a b'c", *RECORD]
    run = box.start([*launcher, GPUSEAT, "run", "--mps=off", *flags, "--", *APP, "until=go"])
    wait_for_samples(box, 8)
    box.release()
    assert run.wait() == 0
    line = summary(box)["advice"][0]["command"]
    running = [word.replace(str(WRAPPERS), "/usr/bin") for word in launcher]
    flags[flags.index("--env") + 1] = "A=${A?}"
    assert shlex.split(line) == [*running, "gpuseat", "run", *flags, "--mps", "on", "--", *APP, "until=go"]
    assert box.call(["sh", "-c", line], {"A": "a b'c"}).stdout.count('"state":"ACTIVE"') == 2


@pytest.mark.parametrize(
    ("kind", "typed", "line"),
    [
        ("run", "whole\t\t-n 1\t--gpus 0\t--share 25", "gpuseat tune --gpus 0 -- ./app"),
        ("run", "changed\t", "gpuseat tune -- PROGRAM"),
        ("rank", "whole\tsrun -n 2", "gpuseat tune --mpi --launcher srun -- ./app"),
        ("batch", "whole\t\t--retries 2\t--profile p", "gpuseat batch --retries 2 --per-gpu auto ./app"),
        ("batch", "whole\t\t--retries 2", "gpuseat batch --retries 2 --share auto ./app"),
        ("batch", "whole\t\t--share auto", None),
    ],
)
def test_the_command_to_try_changes_what_would_help(box, kind, typed, line):
    text = made_up(box, lambda *_: SMALL | {"process_count": 2, "mps_client_count": 2}, command="./app")
    box.write("rep/a.recording", text.replace("\trun\t./app", f"\t{kind}\t./app\t{typed}"))
    assert summary(box)["advice"][0]["command"] == line


def test_far_seats_are_named(box):
    box.write("rep/a.recording", made_up(box, lambda *_: FULL).replace("0-15\t0-15\tplain", "20\t\tplain"))
    assert "rank 0 of n1 had CPUs 20, and GPU 0 is near CPUs 0-15" in summary(box)["advice"][1]["evidence"]


def test_means_and_idle_times(box):
    made_up(box, lambda gpu, time: FULL | {"sm_percent": 80 * (time % 2)} if 20 < time <= 59 else IDLE)
    found = summary(box)
    assert (found["idle_start_seconds"], found["idle_end_seconds"], found["seconds"]) == (20, 41, 100)
    assert (found["whole"]["sm_percent"], found["working"]["sm_percent"]) == (16, round(80 * 20 / 39, 2))


def test_nodes_merge_and_a_gpu_that_two_recorded_counts_once(box):
    made_up(box, lambda *_: FULL, name="rep/a", host="n10")
    made_up(box, lambda *_: SMALL, name="rep/b", host="n2", start=1.8e9 + 10)
    made_up(box, lambda *_: FULL, name="rep/c", host="n2", start=1.8e9 + 110 - 50, seconds=150)
    found = summary(box)
    assert [(gpu["host"], gpu["whole"]["sm_percent"]) for gpu in found["gpus"]] == [("n2", 59), ("n10", 97)]
    assert (found["runs"], found["seconds"]) == (1, 210)


def test_runs_in_one_directory_stay_apart(box):
    made_up(box, lambda *_: SMALL, name="rep/z")
    made_up(box, lambda *_: FULL, start=1.8e9 + 100)
    means = [summary(box, "rep", *run)["whole"]["sm_percent"] for run in ([], ["--run=1"], ["--run=all"])]
    assert means == [97, 21, 59]
    assert "run 2 of 2" in box.succeed("report", "rep")
    assert_refused(box.gpuseat("report", "rep", "--run=3"), "2 runs")


def test_compare(box):
    made_up(box, lambda *_: SMALL, name="a/a")
    made_up(box, lambda *_: FULL, name="b/b", seconds=50)
    assert re.search(r"SMs busy +21% +97%", box.succeed("report", "--compare", "a", "b"))
    assert {"Load, % (A)", "Load, % (B)"} <= set(Page(box.path / "b/compare.html").text.splitlines())
    assert [run["seconds"] for run in summary(box, "--compare", "a", "b")["compared"]] == [100, 50]


def test_the_page_is_self_contained_and_names_stay_text(box):
    evil = "</title><script>alert(1)</script>\x1b'\"&"
    text = made_up(box, lambda *_: SMALL, gpus=2, host=evil, command=evil).replace("Made-up GPU", evil)
    box.write("rep/a.recording", f"{text}program\t0\t{evil}\nproblem\t0\t{evil}\n")
    made_up(box, lambda *_: SMALL, name="rep/b")
    assert "\x1b" not in box.succeed("report", "rep")
    page = Page(box.path / "rep/report.html")
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "Seen on the GPUs: " + evil.replace("\x1b", "?") in page.text


def with_tasks(box, tasks, gpus=2):
    """Each is a start and an end within the 100 s of the run, GPUs, an outcome, a reason and a command."""
    text, _, end = made_up(box, lambda *_: SMALL, gpus=gpus).rpartition("end\t")
    lines = (
        "\t".join(map(str, ["task", 1.8e9 + start, 1.8e9 + stop, number, *rest])) + "\n"
        for number, (start, stop, *rest) in enumerate(tasks, 1)
    )
    box.write("rep/a.recording", f"{text}{''.join(lines)}end\t{end}")
    assert summary(box)["notes"] == []
    return box.path / "rep/report.html"


def lanes_of_tasks(path):
    """The heights at which the middles of each task's bars lie."""
    lanes = {}
    for task, y, height in re.findall(
        r'task (\d+): [^<]*</title><rect x="\S+" y="(\d+)" width="\S+" height="(\d+)"', path.read_text()
    ):
        lanes.setdefault(int(task), set()).add(int(y) + int(height) // 2)
    return lanes


def test_the_page_has_a_bar_for_each_attempt_in_the_fewest_lanes(box):
    evil = "</title><script>alert(1)</script>"
    tasks = [
        (0, 10, 0, "done", "", "./app 1"),
        (0, 20, 0, "failed", evil, evil),
        (10, 30, 0, "timeout", "passed its time", "./app 3"),
        (30, 40, "0,1", "done", "", "./app 4"),
        (20, 50, 0, "retry", "exit status 2", "./app 5"),
        (0, 60, "", "stopped", "", "./app 6"),
    ]
    path = with_tasks(box, tasks)
    lanes = lanes_of_tasks(path)
    assert lanes[1] == lanes[3] < lanes[4]
    assert lanes[2] == lanes[5] != lanes[1]
    assert len(set().union(*lanes.values())) == 4
    page = Page(path)
    assert "script" not in page.tags
    assert f"task 2: failed after 20 s, {evil}\n{evil}\n\u00d7\n" in page.text
    assert {"2 done", "1 failed", "1 timed out", "no GPU"} <= set(page.text.splitlines())


def test_one_failure_among_many_tasks_is_shown_on_a_small_page(box):
    outcomes = {77777: ("failed", "exit status 3")}
    tasks = [
        (n / 1000, (n + 3) / 1000, n % 2, *outcomes.get(n + 1, ("done", "")), "./app") for n in range(99000)
    ]
    path = with_tasks(box, tasks)
    assert path.stat().st_size < 1e6
    text = Page(path).text
    assert "task 77777: failed" in text
    assert sum(int(count) for count in re.findall(r"(\d+) attempts, ", text)) > 98000


def test_the_stored_sample_with_tasks_opens(box):
    shutil.copytree(ROOT / "tests/samples/recording-v2", box.path / "rep")
    assert summary(box)["notes"] == []
    assert set(lanes_of_tasks(box.path / "rep/report.html")) == {1, 2, 3}


def test_a_recording_cut_anywhere_is_read_or_named(box):
    text = made_up(box, lambda *_: FULL, seconds=4)
    heading = text.index("metrics")
    for size in [*range(0, heading, 9), *range(heading, len(text), 23)]:
        box.write("rep/a.recording", text[:size])
        os.utime(box.path / "rep/a.recording", (0, 0))
        if size < heading:
            assert_refused(box.gpuseat("report", "rep"), "a.recording")
            continue
        found = summary(box)
        assert found["seconds"] == text[:size].rpartition("\n")[0].count("\nsample")
        assert found["whole"]["sm_percent"] == (97 if found["seconds"] else None)
        assert "no end is marked" in found["notes"][-1]


def test_damage_is_counted_and_the_rest_is_read(box):
    text = made_up(box, lambda *_: FULL)
    damaged = text.replace("sample\t50.000\t0", "sample\tnan\t0").replace(
        "sample\t60.000\t0", "sample\t60\t9"
    )
    box.write("rep/a.recording", damaged + "\0" * 200000)
    box.write("rep/b.recording", "gpuseat-recording\t3\n")
    found = summary(box)
    assert (found["seconds"], found["whole"]["sm_percent"]) == (100, 97)
    assert "use a later gpuseat" in found["notes"][0]
    assert found["notes"][1] == "passed over: 2 damaged lines"


def test_the_stored_sample_opens_also_with_a_bom_crlf_and_blank_lines(box):
    shutil.copytree(SAMPLE, box.path / "rep")
    found = summary(box)
    assert (found["seats"], found["notes"], [advice["id"] for advice in found["advice"]]) == (
        1,
        [],
        ["share"],
    )
    assert 15 < found["working"]["sm_percent"] < 25
    for path in recordings(box):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert summary(box) == found


def test_a_large_job_gives_a_small_page_in_memory_that_does_not_grow(box):
    def peak_kib(name):
        return int(box.call(["/usr/bin/time", "-f%M", GPUSEAT, "report", name]).stderr)

    make_recordings.write_job(box.path / "wide", 64, 8, 24, interval=360)
    box.succeed("report", "wide")
    assert (box.path / "wide/report.html").stat().st_size < 10e6
    make_recordings.write_job(box.path / "short", 1, 8, 1)
    make_recordings.write_job(box.path / "long", 1, 8, 48)
    box.env["ASAN_OPTIONS"] += ":quarantine_size_mb=0"
    assert peak_kib("long") < peak_kib("short") + 2048


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["report"], "one directory"),
        (["report", "--compare", "."], "two"),
        (["report", "absent"], "does not exist"),
        (["report", "."], "no recordings"),
        (["report", "node.xml"], "no recording"),
        (["run", "--report", "node.xml/x", "--", "echo"], "cannot record"),
        (["run", "--report-interval", "1", "--", "echo"], "without --report"),
    ],
)
def test_bad_input(box, arguments, word):
    assert_refused(box.gpuseat(*arguments), word)
