"""The prolog and epilog of docs/administering.md, on a real Slurm."""

import contextlib
import re
import shlex

import pytest
from sandbox import ROOT, SMALL_LOAD, wait_until
from slurm import Slurm

NOBODY = 65534


@pytest.fixture
def cluster(box):
    """In place of the usual cluster."""
    hook = box.path / "hook"
    box.use_driver(4)
    # Slurm gives its hooks no variables of ours, and the stand-ins need some.
    variables = shlex.join(f"{name}={value}" for name, value in box.env.items())
    script = ROOT / "packaging/monitoring/slurm-job-summary.sh"
    box.write("hook", f"#!/bin/sh\nexec /usr/bin/env {variables} GPUSEAT_SPOOL={box.path}/spool {script}\n")
    with contextlib.closing(Slurm(False, Prolog=hook, Epilog=hook, PrologFlags="Alloc")) as cluster:
        if reason := cluster.obstacle():
            pytest.skip(reason)
        for path in (hook, box.path):
            path.chmod(0o755)
        cluster.start()
        yield cluster


def test_each_job_gets_a_summary_of_its_own_gpus(login):
    box = login.box
    box.set_load("", f"{SMALL_LOAD} process=1:600", "", "")
    work = box.path / "a user's work"
    work.mkdir()
    work.chmod(0o777)
    protected = box.write("roots", "mine\n")
    long_enough = ["--wrap", f"until [ -e {box.path}/go ]; do sleep 0.1; done; echo finished"]

    def submit(*flags):
        as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return login.call(
            *as_nobody, "sbatch", "--parsable", f"--chdir={work}", *flags, *long_enough
        ).stdout.strip()

    def samples():
        return [path.read_text().count("\nsample") for path in box.path.glob("spool/*/*.recording")]

    wide = submit("--nodes=2", "--gres=gpu:2")
    assert wait_until(lambda: len(samples()) == 2)
    linked, plain = (
        submit("--gres=gpu:1", "--output=linked.out", "--nodelist=n1"),
        submit("--output=plain.out"),
    )
    later = submit("--gres=gpu:1", "--output=later.out", "--error=later.err", "--nodelist=n2")
    assert wait_until(lambda: len(samples()) == 4 and min(samples()) >= 4), samples()
    # The epilog is root, and must not follow the user into a file that is not the user's.
    (work / "linked.out").unlink()
    (work / "linked.out").symlink_to(protected)
    box.release()
    for job in (wide, linked, plain, later):
        login.wait(job)

    output = (work / f"slurm-{wide}.out").read_text()
    print(output)
    assert output.startswith("finished\n")
    for node in ("n1", "n2"):
        assert f"GPU use: 2 GPUs of {node}, for " in output
    for line in (
        "GPU 1: utilisation 91%, SMs busy 21%",
        "GPU 0 was never used",
        "try sharing the GPU",
        f"in job slurm-{wide}",
    ):
        assert output.count(line) == 2
    assert (work / "plain.out").read_text() == (work / "later.out").read_text() == "finished\n"
    assert re.findall(r"GPU (\d):", (work / "later.err").read_text()) == ["2"]
    assert (box.path / "roots").read_text() == "mine\n"

    login.call("srun", "--gres=gpu:1", f"--chdir={work}", "sleep", 1)
    (beside,) = wait_until(lambda: [path for path in work.glob("slurm-*.gpus") if path.stat().st_size])
    assert "GPU use: 1 GPU of n" in beside.read_text()
    assert login.cluster.wait_idle()
    assert list(box.path.glob("spool/*")) == []
    login.assert_clean()
