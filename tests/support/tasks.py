"""Task files for the tests of `gpuseat batch`, and what became of them."""

import itertools
import json
import shlex

from sandbox import APP, reports

PROGRAM = shlex.join(APP)


def write_tasks(box, lines):
    box.write("tasks", "".join(f"{line}\n" for line in lines))


def results(box, *flags, status=0, **options):
    result = box.gpuseat("batch", "--json", *flags, "tasks", **options)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def logs(box, batch):
    return [(box.path / task["log"]).read_text() for task in batch["tasks"]]


def seated(box, batch):
    """What the stand-in program saw in each task's last attempt."""
    return [reports(log.splitlines()[-1])[0] for log in logs(box, batch)]


def until_lines(count, start, file):
    return f"until [ $(grep -c ^{start} {file}) -ge {count} ]; do sleep 0.05; done"


def meeting(count):
    """Waits until `count` tasks have begun, and then a little, in which one too many would show."""
    wait = until_lines(count, "1", "steps")
    return f"echo 1 >> steps; {wait}; sleep 0.2; echo -1 >> steps"


def most_at_once(box):
    return max(itertools.accumulate(map(int, (box.path / "steps").read_text().split())))
