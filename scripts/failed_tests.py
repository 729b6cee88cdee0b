#!/usr/bin/env python3
"""Prints the output and then the names of the failed tests in a directory of JUnit files."""

import sys
from pathlib import Path
from xml.etree import ElementTree

MOST_SHOWN = 10
LONGEST_OUTPUT = 3000


def main(directory: str) -> None:
    failed = []
    for file in sorted(Path(directory).glob("*.xml")):
        for case in ElementTree.parse(file).iter("testcase"):
            if case.find("failure") is None and case.find("error") is None:
                continue
            output = "\n".join(part.text or part.get("message") or "" for part in case)
            failed.append((f"{file.stem}: {case.get('classname')}::{case.get('name')}", output))
    for name, output in failed[:MOST_SHOWN]:
        print(f"--- {name}\n{output[-LONGEST_OUTPUT:]}")
    for name, _ in failed:
        print("FAILED", name)
    print(f"{len(failed)} failed; the JUnit files are in {directory}")


if __name__ == "__main__":
    main(sys.argv[1])
