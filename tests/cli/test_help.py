"""The help, and what a newcomer is told after a slip."""

import re

import pytest
from sandbox import assert_refused


def test_a_bare_call_shows_every_command_under_a_purpose(box):
    text = box.succeed()
    assert text == box.succeed("--help") == box.succeed("help")
    assert text.count(", as in `gpuseat ") == 5 and max(map(len, text.splitlines())) <= 100
    box.succeed("manual", "share")
    pages = {page.stem for page in box.path.glob("share/man/man1/gpuseat-*")}
    assert {f"gpuseat-{name.replace(' ', '-')}" for name in box.commands()} == pages


def test_each_commands_help_is_short_and_opens_with_two_examples_of_real_options(box):
    for command in box.commands():
        short, whole = box.succeed(*command.split(), "--help"), box.succeed("help", *command.split())
        assert max(map(len, (short + whole).splitlines())) <= 100, command
        assert len(short.splitlines()) <= 36, command
        examples = re.findall(rf"^  gpuseat {command}\b(.*?)(?: -- .*)?$", short, re.MULTILINE)
        options = box.options(command)
        assert len(examples) == 2 and set(re.findall(r"--[\w-]+", " ".join(examples))) <= set(options), (
            command
        )
        assert all(option in short for option in options) or f"`gpuseat help {command}`" in short


@pytest.mark.parametrize(("family", "member"), [("queue", "cancel"), ("mps", "stop"), ("bench", "shares")])
def test_a_familys_help_lists_its_commands(box, family, member):
    assert f"  {family} {member}  " in box.succeed(family, "--help")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("bacth tasks", "batch"),
        ("help sumbit", "submit"),
        ("queue cancle 1", "cancel"),
        ("mps statu", "status"),
        ("batch --per_gpu 2 tasks", "--per-gpu"),
        ("run --reserv=1 -- true", "--reserve"),
    ],
)
def test_a_slip_gets_a_guess(box, typed, meant):
    assert_refused(box.gpuseat(*typed.split()), f"did you mean `{meant}`?")


@pytest.mark.parametrize(
    "typed",
    [
        "mps stop --share 25",
        "mps env -n 7",
        "mps status --gpus 0",
        "mps start -n 7",
        "mps start --sync yield",
        "plan --mps-log-dir logs",
        "doctor --mps-timeout 5s",
        "script --local-rank 0",
        "tune -n 4",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(box, typed):
    assert_refused(box.gpuseat(*typed.split()), "is not an option")


def test_so_is_the_variable_of_an_option_that_has_none(box):
    assert_refused(box.gpuseat("batch", "tasks", env={"GPUSEAT_FRESH": "2"}), "GPUSEAT_FRESH")
    assert "GPUSEAT_WAIT" not in box.gpuseat("add", "--", "true", env={"GPUSEAT_WAIT": "1m"}).stderr


def test_a_message_on_a_workstation_has_no_host_and_no_escape(box):
    said = box.gpuseat("batch", "--journal=\x1b[2J", "--status").stderr
    assert said.startswith("gpuseat: error: ") and "\x1b" not in said
