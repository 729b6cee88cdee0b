"""The manual's commands run, its links lead somewhere, and it names every option."""

import re

import pytest
from manual import PAGES, examples, furnish
from reservations import await_state, queue, submit
from sandbox import FAKES, FULL_LOAD, ROOT, wait_until

# The lines that other tests run: test_manual.py on Slurm, check_packages.py, test_library.py and
# test_workflows.py.
ELSEWHERE = re.compile(r"srun |scripts/install.sh|cmake |cc |snakemake ")
SOME_ID = "1a2b3c4d"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_commands(box, page):
    box.use_driver(4)
    box.set_load(*[FULL_LOAD] * 4)
    furnish(box)
    box.write("mpirun", '#!/bin/sh\nexec mpirun.mpich "$@"\n')
    (box.path / "mpirun").chmod(0o755)
    box.env["GPUSEAT_PROBE_DIR"] = str(FAKES)

    known = box.commands()
    for block in examples(page):
        lines = block.replace("\\\n", "").splitlines()
        for words in re.findall(
            r"gpuseat (?!via-pbs)([a-z][^#\n]*?)(?: -- |#|$)", "\n".join(lines), re.MULTILINE
        ):
            command = max((name for name in known if f"{words} ".startswith(f"{name} ")), key=len)
            assert set(re.findall(r"(?<!\S)--[\w-]+", words)) <= {*box.options(command)}, words
        script = "\n".join(line for line in lines if not ELSEWHERE.match(line))
        job = submit(box, "--time-limit=1h", "--", "sleep", 600) if SOME_ID in script else None
        if job:
            await_state(box, job, "running")
            script = script.replace(SOME_ID, job)
        result = box.call(["bash", "-ex", "-c", script])
        assert result.returncode == 0, result.stderr
        assert not re.search("warning: .*(take turns|reserved)", result.stderr)
        if job:
            box.gpuseat("queue", "cancel", job)
        # Each example begins on a free machine, and a submitted job outlasts its command.
        assert wait_until(lambda: not any(map(queue(box).get, ["holders", "waiters"]))), queue(box)


def test_links():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ], (page, anchor)


def test_the_reference_is_whole_and_current(box):
    tables = box.succeed("manual")
    assert (ROOT / "docs/reference.md").read_text().endswith(tables), "run scripts/update-reference.sh"
    for command in box.commands():
        assert f"### gpuseat {command}\n" in tables
        assert [name for name in box.options(command) if not re.search(rf"[` ]{name}[` ]", tables)] == []


def test_the_manual_names_no_option_that_gpuseat_lacks(box):
    known = {option for command in box.commands() for option in box.options(command)}
    for page in PAGES:
        for words in re.findall(r"`gpuseat (?!via-pbs)([^`\n]*?)(?: -- [^`]*)?`", page.read_text()):
            assert set(re.findall(r"(?<!\S)--[\w-]+", words)) <= known, (page, words)
