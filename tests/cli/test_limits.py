"""The stated limits: what is inside works and what is past is refused, in capped memory and time."""

import os
import resource

import make_node
import pytest
from sandbox import assert_refused, unless_sanitized

pytestmark = unless_sanitized
MIB = 1 << 20


def capped(box, *arguments, mebibytes=256, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB, mebibytes * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return box.gpuseat(*arguments, preexec_fn=cap, **options)


def sparse(box, name, size):
    os.truncate(box.write(name, ""), size)
    return name


@pytest.mark.parametrize(
    ("inside", "past", "word"),
    [
        ("plan -n8192 --mps=off", "plan -n8193", "8192"),
        ("plan --gpus=0,16383", "plan --gpus=0,16384", "list of GPUs"),
        ("plan --cpus=0-16383", "plan --cpus=0-16384", "16384"),
        ("run --dry-run --reserve=1 --priority=1000", "run --dry-run --reserve=1 --priority=1001", "1000"),
        ("run --dry-run --reserve=1024", "run --dry-run --reserve=1025", "to 1024"),
        ("run --dry-run --reserve=1/48", "run --dry-run --reserve=1/49", "1/48"),
        ("run --time-limit=366d -- true", "run --time-limit=366d1s -- true", "a year"),
        ("bench latency -n256", "bench latency -n257", "to 256"),
    ],
)
def test_numbers(box, inside, past, word):
    box.use_gpus(2)
    # This node may have too little for what is inside, but then that is the reason.
    result = capped(box, *inside.split())
    assert (result.returncode in (0, 125), word in result.stderr) == (True, False), result.stderr
    assert_refused(capped(box, *past.split()), word)


def test_a_topology_file(box):
    xml = make_node.to_xml(make_node.Node(2, 1, 1024, 2, make_node.on(make_node.H100, [0, 1])))
    box.write("large.xml", xml.ljust(64 * MIB, "\n"))
    assert capped(box, "plan", "-n2", "--topology=large.xml", mebibytes=1024).returncode == 0
    for name in (sparse(box, "huge.xml", 64 * MIB + 1), "/dev/zero"):
        assert_refused(capped(box, "plan", f"--topology={name}"), "64 MiB")


def test_settings_and_profiles(box):
    box.write("full.toml", "#" * (MIB - 1) + "\n")
    for option in ("config", "site", "profile"):
        assert_refused(capped(box, "plan", f"--{option}={sparse(box, 'huge.toml', MIB + 1)}"), "1 MiB")
    assert capped(box, "plan", "--config=full.toml").returncode == 0
    box.write("deep.toml", "a." * 300000 + "b = 1")
    assert_refused(capped(box, "plan", "--config=deep.toml"), "deep.toml")


def test_task_files(box):
    assert_refused(capped(box, "batch", "--status", sparse(box, "huge", 1024 * MIB + 1)), "1024 MiB")
    assert capped(box, "batch", box.write("long", ": " + "x" * (120 * 1024 - 2))).returncode == 0
    assert_refused(capped(box, "batch", box.write("longer", "x" * (120 * 1024 + 1))), "120 KiB")
    many = box.write("many", ":\n" * 10_000_000)
    assert "10000000" in capped(box, "batch", "--status", many, mebibytes=1536).stdout
    assert_refused(
        capped(box, "batch", "--status", box.write("more", ":\n" * 10_000_001), mebibytes=768), "10000000"
    )


@pytest.fixture
def many_files(box):
    (box.path / "many").mkdir()
    for number in range(100_001):
        os.close(os.open(f"{box.path}/many/{number}.recording", os.O_CREAT))


@pytest.mark.usefixtures("many_files")
def test_directories(box):
    commands = [["report", "many"], ["tune", "--input=many", "--workdir=node.xml", "--", "true"]]
    for command in commands:
        assert_refused(capped(box, *command), "100000")
    (box.path / "many/0.recording").unlink()
    for command, next_complaint in zip(commands, ["no recording", "node.xml"], strict=True):
        assert next_complaint in capped(box, *command).stderr


def test_a_line_without_an_end_takes_no_memory(box):
    assert_refused(capped(box, "report", sparse(box, "huge.recording", 1024 * MIB)), "no recording")
    result = capped(box, "tune", "--metric=speed=(\\d+)", "--", "head", "-c", 300 * MIB, "/dev/zero")
    assert_refused(result, "speed")


def test_a_long_runtime_directory(box):
    def run(letters):
        program = ["printenv", "CUDA_MPS_PIPE_DIRECTORY"]
        return capped(box, "run", "--mps=on", f"--runtime-dir={box.path}/{'x' * letters}", "--", *program)

    spare = 85 - len(run(1).stdout.strip())
    assert len(run(1 + spare).stdout.strip()) == 85
    assert_refused(run(2 + spare), "85 bytes")
