"""Bad input: status 125 at once, cause and remedy on standard error, and the program never starts."""

import os

import pytest
from sandbox import APP, as_rank, assert_refused, reports

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's directory")
NOBODY = 65534


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cpus abc", "'abc' is not a list of CPUs"),
        ("--cpus 9999", "do not exist: 9999"),
        ("--cpus 0-99999999999", "not a list of CPUs"),
        ("--gpus 5", "does not exist"),
        ("--gpus GPU-ffff", "does not exist"),
        ("--exclude-gpus 0", "leaves no GPU"),
        ("--map-gpu 0,x", "not a list of GPUs"),
        ("-n 0", "out of range"),
        ("-n -1", "out of range"),
        ("-n 1000000", "from 1 to 8192"),
        ("-n 99999999999999999999", "from 1 to 8192"),
        ("--gpus-per-rank 2", "more than the 1 GPU"),
        ("--cores-per-rank 9999", "needs 9999 cores"),
        ("--share 0", "out of range"),
        ("--share 101 --share-unchecked", "out of range"),
        ("--share 33", "nearest safe share is 27"),
        ("--share 50 --mps off", "cannot go with --mps"),
        ("--mem-limit lots", "not a usable size"),
        ("--connections 0", "from 1 to 32"),
        ("--mps maybe", "auto, on, off"),
        ("--vendor amd", "no AMD GPU"),
        ("--local-rank 1", "--local-size"),
        ("--local-rank 2 --local-size 2", "local rank 2"),
        ("--topology missing.xml", "missing.xml"),
        ("--topology /tmp", "cannot read"),
        ("--topology /dev/zero", "limit of 64 MiB"),
        ("--config missing.toml", "missing.toml"),
        ("--frobnicate", "not an option"),
        ("--share", "needs a value"),
        ("--json", "--dry-run"),
    ],
)
def test_flags(box, flags, cause):
    assert_refused(box.gpuseat("run", *flags.split(), "--", *APP), cause)


@pytest.mark.parametrize("arguments", [["frobnicate"], ["run"], ["run", "--"], ["plan", "./app"]])
def test_usage(box, arguments):
    assert_refused(box.gpuseat(*arguments))


def test_version(box):
    assert box.succeed("--version").startswith("gpuseat 0.")


def test_a_variable_is_named_in_its_error(box):
    assert_refused(box.gpuseat("run", "--", *APP, env={"GPUSEAT_CPUS": "abc"}), "GPUSEAT_CPUS 'abc'")


def test_ranks_must_agree_with_the_launcher(box):
    assert_refused(box.gpuseat("run", "-n", 3, "--", *APP, env=as_rank(0, 2)), "-n 3 contradicts Open MPI")


def test_gpus_asked_for_on_a_node_with_none(box):
    box.use_gpus(0)
    assert_refused(box.gpuseat("run", "--gpus-per-rank", 1, "--", *APP), "this node has no GPU")
    result = box.gpuseat("run", "--", *APP)
    assert (result.returncode, len(reports(result.stdout))) == (0, 1)
    assert "cores only" in result.stderr


def test_a_cut_or_damaged_topology_file(box):
    whole = (box.path / "node.xml").read_bytes()
    cuts = [whole[:size] for size in range(0, len(whole) - 2, len(whole) // 12)]
    for content in [
        *cuts,
        whole.replace(b'cpuset="', b'cpuse="'),
        whole.decode().encode("utf-16"),
        b"<topology></topology>",
    ]:
        assert_refused(box.gpuseat("run", "--topology", box.write("bad.xml", content), "--", *APP), "bad.xml")


def test_a_changed_file_or_damaged_cache_is_read_again(box):
    def gpus():
        return reports(box.succeed("run", "--", *APP))[0]["env"]["CUDA_VISIBLE_DEVICES"]

    assert gpus() == "0"
    box.use_gpus(2)
    assert gpus() == "0,1"
    assert box.runtime.stat().st_mode & 0o777 == 0o700
    for cache in box.runtime.glob("node-*"):
        assert cache.stat().st_mode & 0o777 == 0o600
        cache.write_bytes(cache.read_bytes()[:-9])
    assert gpus() == "0,1"


@pytest.mark.parametrize("kind", [pytest.param("another user", marks=needs_root), "link", "written by other"])
def test_an_untrusted_runtime_directory_is_never_used(box, kind):
    planted = box.path / "planted" if kind == "link" else box.runtime
    planted.mkdir()
    if kind == "link":
        box.runtime.symlink_to(planted)
    elif kind == "another user":
        os.chown(planted, NOBODY, NOBODY)
    else:
        planted.chmod(0o777)
    assert_refused(box.gpuseat("run", "--mps", "on", "--", *APP), kind, "GPUSEAT_RUNTIME_DIR")
    assert len(reports(box.succeed("run", "--", *APP))) == 1
    assert list(planted.iterdir()) == []
