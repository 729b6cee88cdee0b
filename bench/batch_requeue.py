#!/usr/bin/env python3
"""On the tests' real Slurm, as root: a campaign three times its job's limit finishes unattended."""

import contextlib
import re
import sys
import time

from common import GPUSEAT, ROOT

sys.path[:0] = [str(ROOT / "tests/support"), str(ROOT / "scripts")]
from sandbox import Sandbox  # type: ignore[import]  # noqa: E402
from slurm import Slurm  # type: ignore[import]  # noqa: E402

# Two nodes with two slots each take 180 s for these, and Slurm's shortest limit is a minute.
TASKS, SECONDS = 144, 5


def main() -> None:
    with contextlib.closing(Slurm(cgroups=False)) as slurm, contextlib.closing(Sandbox()) as box:
        slurm.start()
        box.use_gpus(4)
        box.env["SLURM_CONF"] = slurm.env["SLURM_CONF"]
        task = ["sh", "-c", f"sleep {SECONDS}; echo $0 >> finished", "{n}"]
        batch = ["gpuseat", "batch", "--slots=2", f"--grid=n=1..{TASKS}", "--", *task]
        flags = ["--submit", "--nodes=2", "--time=1m", "--requeue", "--output=job.out"]
        began = time.monotonic()
        job = box.call([*slurm.inside(box.path), GPUSEAT, "script", *flags, "--", *batch]).stdout.strip()
        while slurm.ask("squeue", "--noheader", "--jobs", job):
            time.sleep(2)
        said = (box.path / "job.out").read_text()
        print(*re.findall(r"^(?:\d+ done|It ended).*", said, re.MULTILINE), sep="\n")
        if sorted(map(int, (box.path / "finished").read_text().split())) != list(range(1, TASKS + 1)):
            raise SystemExit(f"not every task was done once:\n{said}")
        print(f"each of {TASKS} tasks was done once, in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
