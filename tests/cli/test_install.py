import shutil

import pytest
from installation import check_linking, check_main_job, check_python, succeed
from sandbox import BUILD, unless_sanitized
from terminal import Terminal

pytestmark = unless_sanitized


@pytest.fixture
def prefix(box):
    """Moved after it was installed."""
    succeed(box, shutil.which("cmake"), "--install", BUILD, "--prefix", box.path / "first")
    return (box.path / "first").rename(box.path / "moved")


def test_it_runs_the_main_job(box, prefix):
    check_main_job(box, prefix)


def test_an_outside_project_links_it_both_ways(box, prefix):
    check_linking(box, prefix)


def test_it_has_the_python_module(box, prefix):
    check_python(box, "/usr/bin/python3", {"PYTHONPATH": str(prefix / "lib/python3/dist-packages")})


def test_it_finds_its_own_site_file(box, prefix):
    box.write("moved/etc/gpuseat/site.toml", "share = 33")
    assert "not verified" in box.call([prefix / "bin/gpuseat", "plan"]).stderr


def test_every_command_has_a_page_with_all_its_options(box, prefix):
    commands = box.commands()
    assert len(commands) > 15
    for command in ["", *commands]:
        name = "-".join(["gpuseat", *command.split()])
        page = box.call(
            ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", prefix / f"share/man/man1/{name}.1"]
        )
        assert (page.returncode, page.stderr) == (0, "")
        for option in box.options(command):
            assert option in page.stdout


COMPLETIONS = {
    "gpuseat do": "doctor",
    "gpuseat bench la": "latency",
    "gpuseat queue ca": "cancel",
    "gpuseat run --reser": "--reserve --reserve-dir",
    "gpuseat run -n 2 --visible k": "keep",
    "gpuseat mps start --all": "--all-nodes",
}


def test_bash_and_fish_complete(box, prefix):
    bash = 'source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpuseat; '
    bash += 'echo "${COMPREPLY[@]}"'
    for line, offer in COMPLETIONS.items():
        assert (
            succeed(box, "bash", "-c", bash, prefix / "share/bash-completion/completions/gpuseat", line)
            == offer + "\n"
        )
        script = f"source {prefix}/share/fish/vendor_completions.d/gpuseat.fish; complete -C '{line}'"
        assert {entry.split("\t")[0] for entry in succeed(box, "fish", "-c", script).splitlines()} == set(
            offer.split()
        )


def test_zsh_completes(box, prefix):
    box.write(
        ".zshrc", f"PS1='ready '; fpath+=({prefix}/share/zsh/site-functions); autoload compinit; compinit -u"
    )
    terminal = Terminal(box, ["zsh"])
    terminal.wait_for("ready")
    for line, offer in (
        COMPLETIONS | {"gpuseat run --topology no": "node.xml", "gpuseat run -- printe": "printenv"}
    ).items():
        terminal.press("C-u", line, "Tab")
        terminal.wait_for(f"{line.rpartition(' ')[0]} {offer.split()[0]}")


def test_the_module_file_finds_the_installation_also_through_a_link(box, prefix):
    (file,) = prefix.glob("share/modulefiles/gpuseat/*")
    box.write("site/gpuseat/.keep", "")
    (box.path / "site/gpuseat/1").symlink_to(file)
    for place in (file.parents[1], box.path / "site"):
        script = f". /usr/share/modules/init/bash; module use {place}; module load gpuseat; type -p gpuseat"
        assert succeed(box, "bash", "-c", script) == f"{prefix}/bin/gpuseat\n"


def test_cpack_makes_a_deb(box):
    succeed(box, shutil.which("cpack"), "-G", "DEB", "--config", BUILD / "CPackConfig.cmake", "-B", box.path)
    (package,) = box.path.glob("*.deb")
    assert "libc6" in succeed(box, "dpkg-deb", "--field", package, "Depends")
    succeed(box, "dpkg-deb", "--extract", package, "root")
    check_main_job(box, box.path / "root/usr")
