"""Edits a campaign's inputs, table and grid at random, between runs that are often killed."""

import itertools
import json
import random
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

# The directory and the file that is named after the id would both show a second owner.
TASK = 'echo "$0" >> owner; echo "$0" >> "../../by-id/$1"; echo "$0"; sleep 0.003; echo "$0" > result'


class Editor:
    def __init__(self, batch: Sequence[str], directory: Path, env: Mapping[str, str], seed: int) -> None:
        self.batch, self.directory, self.env = batch, directory, env
        self.chance = random.Random(seed)
        self.axes = {"input": ["i0"], "row": ["r0", "r1"], "grid": ["g0"]}
        self.done: dict[str, tuple[int, str]] = {}  # the id, and the record of starts
        self.kills = 0
        for name in ("in", "by-id"):
            (directory / name).mkdir()

    def edit(self, step: int) -> None:
        """Adds a value, which may be one that was taken out before, or takes one out, and reorders them."""
        name, values = self.chance.choice(list(self.axes.items()))
        value = f"{name[0]}{self.chance.randrange(3 + step // 10)}"
        if value not in values:
            values.append(value)
        self.chance.shuffle(values)
        if len(values) > self.chance.randint(1, 3):
            values.pop()
        for old in (self.directory / "in").iterdir():
            old.unlink()
        for value in self.axes["input"]:
            (self.directory / "in" / value).touch()
        rows = "".join(f"{step},{value}\n" for value in self.axes["row"])
        (self.directory / "table.csv").write_text("note,row\n" + rows)

    def start(self, *flags: str) -> "subprocess.Popen[bytes]":
        axes = ["--each=in/*", "--table=table.csv", f"--grid=grid={','.join(self.axes['grid'])}"]
        program = ["sh", "-c", TASK, "{name}-{row}-{grid}", "{id}"]
        command = [*self.batch, "--json", "--slots=3", "--workdir=out/{id}", *axes, *flags, "--", *program]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=self.directory, env=self.env, stdout=pipe, stderr=pipe)

    def check(self, output: bytes) -> set[str]:
        """Returns the tasks that are done."""
        found = set()
        for task in json.loads(output)["tasks"]:
            name = "-".join([Path(task["input"]).name, task["parameters"]["row"], task["parameters"]["grid"]])
            assert task["state"] == "done" or name not in self.done, f"{name} was lost"
            if task["state"] == "done":
                found.add(name)
                self.done.setdefault(name, (task["id"], self.read(f"by-id/{task['id']}")))
                assert self.done[name][0] == task["id"], f"{name} has another id"
                assert set(self.read(task["log"]).split()) == {name}, f"{name} has another's log"
        for name, (number, starts) in self.done.items():
            assert self.read(f"by-id/{number}") == starts, f"{name} ran again, or another took its id"
            assert {*starts.split(), *self.read(f"out/{number}/owner").split()} == {name}
            assert self.read(f"out/{number}/result") == f"{name}\n"
        return found

    def read(self, name: str) -> str:
        return (self.directory / name).read_text()

    def run(self, edits: int) -> None:
        usual = 0.05
        for step in range(edits):
            self.edit(step)
            began = time.monotonic()
            batch = self.start()
            if step % 3 < 2:
                time.sleep(self.chance.uniform(0, 1.2 * usual))
                batch.kill()
                batch.communicate()
                self.kills += batch.returncode < 0
                self.check(self.start("--status").communicate()[0])
                continue
            output, errors = batch.communicate()
            usual = min(time.monotonic() - began, 0.3)
            assert batch.returncode == 0, errors
            wanted = {"-".join(values) for values in itertools.product(*self.axes.values())}
            assert self.check(output) == wanted, "a task was skipped"
