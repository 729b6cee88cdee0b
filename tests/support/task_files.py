"""Makes task files at random, and compares what `gpuseat batch` and bash leave behind."""

import random
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# It notes what a program could tell of the shell that started it.
APP = """#!/bin/sh
name=$1
shift
echo "${PWD#"$ROOT"} [$*] $A/$B/$P $(umask)" > "$name"
"""
SET_UP = [
    "export A=@", "A=@", "B=$A@", "export B", "export P=$P:@", "unset A", "V=@", "V+=@", "export A=@ B=$V",
    "cd d", "cd ..", "cd ../d", "cd -", "cd $ROOT/d/d", "cd d || exit 1", "cd d && export A=@",
    "export B=${PWD#$ROOT}", "W=d", "cd $W", "source $ROOT/env.sh", ". $ROOT/pick.sh", "umask 027", "set -u",
    "set -o pipefail", "L[1]=@", "run() { app $1 @ $V; }", "function run { local V=@; app $1 $V; }", "wait",
    "# a comment", "",
]  # fmt: skip
TASKS = [
    "app o@", "app o@ $V", "app o@ ${U:-none} '$1'", "app o@ &", "A=@ app o@", "(cd d && app o@)",
    "cd d && app o@ &", "cd d && app o@ && cd ..", "run o@", "run o@ &", "app o@ $E", "app o@ ${L[1]}",
    "echo $A@ > o@", "V=@; app o@ $V", "for i in 1 2; do app o@$i; done",
    "if test -d d; then\n  app o@ yes\nfi", "cat > o@ <<E\n$V\nE", "app o@ \\\n  $(echo $B)",
    "echo @ | cat > o@", "(trap 'app t@' EXIT; app o@)", "(export A=@; exit 0)", "app o@; echo $? > s@",
]  # fmt: skip
HABITS = [
    "trap 'app t@' EXIT", "exit 0", "exit", "test -d d && exit 0", "if true; then exit 0; fi", "let V=V+1",
    "((V++))", "V=$((V + 1))", "app o@ $((V++))", "read V <<< @", "printf -v V @", "declare -x A=@",
    "typeset V=@", "mapfile -t V <<< @", "V=$(app o@; echo @)", "export A=`app o@`", "app o@ $1",
    "app o@ $U", "app o@ $i", "echo $? > s@", "mkdir -p n && cd n", "{ cd d; }",
    "if true; then export A=@; fi", "test -d d && cd d", "true || cd d", "cd d; echo there", "pushd d",
    "eval V=@", "app o@ & app p@", "wait; app o@", "pick() { V=$1; }", "pick @", "for V in 1 2; do :; done",
    "exec app o@", ": ${V:=@}", "app o@; export B=@", "alias app=true", "set -- @", "shift", "set -a",
    "export A=@ > o@", "source $ROOT/work.sh > o@",
]  # fmt: skip


def generate(chance: random.Random) -> str:
    kinds = [SET_UP, TASKS, HABITS]
    weights = [6, 5, chance.choice([0, 0, 1])]
    lines = [chance.choice(chance.choices(kinds, weights)[0]) for _ in range(chance.randint(2, 12))]
    start = ["#!/bin/bash"] * (chance.random() < 0.1) + ["V=0", "run() { app $1; }", "L=(x y)"]
    return "".join(
        line.replace("@", str(number)) + "\n" for number, line in enumerate([*start, *lines, "app last &"])
    )


class Comparison:
    def __init__(self, gpuseat: Sequence[str], directory: Path, env: Mapping[str, str]) -> None:
        self.gpuseat, self.directory, self.root = gpuseat, directory, directory / "root"
        self.env = {**env, "ROOT": str(self.root), "PATH": f"{directory}:{env['PATH']}", "A": "a", "B": "b"}
        (directory / "app").write_text(APP)
        (directory / "app").chmod(0o755)

    def leaves(self, command: Sequence[str]) -> tuple[int, str, dict[str, str]]:
        shutil.rmtree(self.root, ignore_errors=True)
        # Deep enough for every line to go up, or down.
        (self.root / ("d/" * 28)).mkdir(parents=True)
        (self.root / "env.sh").write_text("export E=e$A\n")
        (self.root / "pick.sh").write_text("V=picked\n")
        (self.root / "work.sh").write_text("echo work\n")
        result = subprocess.run(
            command, cwd=self.root / ("d/" * 14), env=self.env, text=True, capture_output=True, timeout=120
        )
        files = {str(path): path.read_text() for path in self.root.rglob("*") if path.is_file()}
        return result.returncode, result.stderr, files

    def check(self, text: str) -> str:
        """Says how it went, and fails if the two differ."""
        tasks = self.directory / "tasks"
        tasks.write_text(text)
        status, said, files = self.leaves(
            [*self.gpuseat, "batch", "--fresh", "--mps=off", "--slots=3", str(tasks)]
        )
        if status == 125:
            assert "line " in said and len(files) == 3, f"{text}\n{said}"
            return "refused"
        # What runs in the background has ended when it lets go of bash's output.
        expected = self.leaves(["bash", str(tasks)])[2]
        if status == 0:
            assert files == expected, f"{text}\n{set(files.items()) ^ set(expected.items())}"
            return "same"
        # A task that meets an unset variable or an unknown command fails, and says so.
        logs = "".join(log.read_text() for log in self.directory.glob("tasks.gpuseat/logs/*"))
        assert any(words in logs for words in ("is not set", "unbound variable", "not found")), (
            f"{text}\n{said}"
        )
        shutil.rmtree(self.directory / "tasks.gpuseat")
        return "failed"
