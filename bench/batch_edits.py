#!/usr/bin/env python3
"""Edits a campaign at random between kills and reruns, and checks that no result is lost or overwritten."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from common import GPUSEAT, ROOT

sys.path.insert(0, str(ROOT / "tests/support"))
from edits import Editor  # type: ignore[import]  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        editor = Editor([GPUSEAT, "batch", "--gpus-per-rank=0"], Path(directory), os.environ, arguments.seed)
        editor.run(arguments.edits)
    print(f"{arguments.edits} edits, {editor.kills} kills and {len(editor.done)} results")
    print("none was lost, overwritten or skipped")


if __name__ == "__main__":
    main()
