"""What scripts/package.sh made, and a build from a git URL. scripts/test-packages.sh runs these."""

import csv
import json
import os
import re
import shutil

import make_node
import pytest
from installation import check_linking, check_main_job, succeed
from kernel import holds_pidfd
from manual import examples
from sandbox import ROOT, wait_until
from terminal import Terminal

PORTABLE = ROOT / "build-portable"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a private mount namespace")


@pytest.fixture
def unpacked(box):
    (box.path / "root/opt").mkdir(parents=True)
    succeed(box, "tar", "-xf", *PORTABLE.glob("*.tar.gz"), "-C", "root/opt", "--strip-components=1")
    return box.path / "root/opt"


def test_the_tarball(box, unpacked):
    check_main_job(box, unpacked)
    check_linking(box, unpacked)
    Terminal(box, [unpacked / "bin/gpuseat", "top"]).wait_for("▁", "q: quit")


def test_the_tarball_waits_without_polling_though_its_headers_are_old(box, unpacked):
    box.start([unpacked / "bin/gpuseat", "run", "--report=rep", "--", "sleep", 600])
    assert wait_until(lambda: holds_pidfd(box.pid_of("gpuseat-report")))


def test_the_tarball_asks_for_no_later_glibc_and_no_place_of_the_build(box, unpacked):
    for file in [
        unpacked / "bin/gpuseat",
        unpacked / "lib/libgpuseat.so.1",
        *unpacked.glob("libexec/gpuseat/*"),
    ]:
        headers = succeed(box, "objdump", "-p", file)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
        assert not re.search(r"GLIBCXX|hwloc|curses|build-portable", headers)


@needs_root
def test_the_tarball_on_glibc_2_28_with_nothing_else(box, unpacked):
    root = unpacked.parent
    (libraries,) = PORTABLE.glob("tools/*/sysroot/lib64")
    (root / "lib64").mkdir()
    for pattern in ("ld-linux*", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"):
        shutil.copy(*libraries.glob(pattern), root / "lib64")
    (root / "lib").symlink_to("lib64")
    shutil.copy(box.path / "node.xml", root)
    mounts = "for name in proc sys dev; do mkdir -p root/$name; mount --rbind /$name root/$name; done"

    def inside(*command):
        return succeed(
            box,
            "unshare",
            "--mount",
            "sh",
            "-ec",
            f'{mounts}; /usr/sbin/chroot root "$@"',
            "sh",
            *command,
            env={"PATH": "/usr/bin:/opt/bin", "GPUSEAT_TOPOLOGY": "/node.xml"},
        )

    assert "version 2.28" in inside("/lib64/libc.so.6")
    seats = json.loads(inside("/opt/bin/gpuseat", "run", "--reserve=1", "--", "gpuseat", "plan", "--json"))[
        "seats"
    ]
    assert seats[0]["gpus"][0]["uuid"] == make_node.gpu_uuid(0)
    said = inside("/opt/bin/gpuseat", "run", "-n2", "--gpus-per-rank=0", "--", "gpuseat", "--version")
    assert said.count("gpuseat") == 2


@needs_root
def test_the_deb_installs(box):
    """Into overlays that only this test sees."""
    (package,) = PORTABLE.glob("*.deb")
    script = ""
    for number, place in enumerate(["/usr", "/var/lib/dpkg", "/var/log"]):
        layers = f"lowerdir={place},upperdir=layers/upper{number},workdir=layers/work{number}"
        script += (
            f"mkdir layers/upper{number} layers/work{number}; mount -t overlay -o {layers} none {place}; "
        )
    (box.path / "layers").mkdir()
    install = f"mount -t tmpfs none layers; {script} dpkg --install {package}; /usr/bin/gpuseat plan -n2"
    said = succeed(box, "unshare", "--mount", "sh", "-ec", install, env={"PATH": "/usr/sbin:/usr/bin"})
    assert "2 ranks on" in said
    succeed(box, "dpkg-deb", "--extract", package, "root")
    check_main_job(box, box.path / "root/usr")
    check_linking(box, box.path / "root/usr")


def test_a_clone_is_installed_as_the_readme_and_the_manual_say(box):
    tools = {"PATH": os.environ["PATH"]}
    succeed(box, "git", "clone", "--quiet", f"file://{ROOT}", "source")
    first_commands = examples(ROOT / "README.md")[0]
    assert len(first_commands.splitlines()) <= 5
    said = succeed(box, "bash", "-ec", f"cd source; {first_commands}", env=tools)
    rows = list(csv.DictReader(said[said.index("id,command") :].splitlines()))
    assert len(rows) == 8 and all(float(row["metric"]) > 0 for row in rows)
    succeed(box, "bash", "-ec", f"cd source; {examples(ROOT / 'docs/install.md')[0]}", env=tools)
    shutil.rmtree(box.path / "source")
    check_main_job(box, box.path / ".local")
    check_linking(box, box.path / "opt/gpuseat")
