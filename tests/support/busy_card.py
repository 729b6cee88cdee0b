"""A stand-in card whose counter follows the number of tasks that are awake on it."""

import contextlib

import make_node
from sandbox import CPUS, cards, is_stopped


def use_busy_card(box, curve, counter=12, more=""):
    """Returns a shell command that works on it until the file `go` is there. The node has two cores."""
    box.use_node(make_node.Node(1, 1, min(CPUS[-1] + 1, 2), 1, make_node.on(make_node.H100, [0])))
    box.env |= cards(1)
    (box.path / "busy").mkdir(exist_ok=True)
    box.set_load(f"busy={box.path}/busy counter={counter} curve={curve} {more}")
    return f"echo $GPUSEAT_TASK_ID > {box.path}/busy/$BASHPID; until [ -e {box.path}/go ]; do sleep 0.3; done"


def on_the_card(box):
    """Whether each task that is there is paused, by its id."""
    found = {}
    for file in (box.path / "busy").iterdir():
        with contextlib.suppress(OSError, ValueError):
            found[int(file.read_text())] = is_stopped(file.name)
    return found


def awake(box):
    return sorted(id for id, paused in on_the_card(box).items() if not paused)
