#!/usr/bin/env python3
"""Runs clang-tidy on all C and C++ of the project, or on the parts whose names contain one of the arguments.

A module's files are checked together, since most of the time goes into the headers that they share.
A part that has passed is not checked again until it, one of its headers, the checks or clang-tidy change.
--all forgets that.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuseat-tidy"
# At its default budget the analyzer doubles the time.
TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"] + [
    f"--extra-arg={word}"
    for word in ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
]


@dataclass
class Part:
    file: Path
    sources: list[Path]
    compiler: list[str]  # empty for a file that this configuration does not build


def output_of(command: list[str]) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, text=True, stdout=subprocess.PIPE).stdout


def part_of(entry: dict[str, str]) -> Part:
    file = Path(entry["file"])
    words = shlex.split(entry["command"])
    compiler = words[: words.index("-o")]
    if file.parent.name != "Unity":
        return Part(file, [file], compiler)
    sources = re.findall(r'#include "(.*)"', file.read_text())
    # The analyzer looks into included sources only from a file with this word in its name.
    unified = BUILD / f"UnifiedSource-{file.parents[1].stem}-{file.stem}.cpp"
    unified.write_text(
        "".join(f'#include "{one}"  // NOLINT(bugprone-suspicious-include)\n' for one in sources)
    )
    return Part(unified, [Path(one) for one in sources], compiler)


def find_parts() -> list[Part]:
    # Configured apart, since clang cannot read GCC's precompiled header.
    options = ["-DGPUSEAT_TESTS=ON", "-DGPUSEAT_CUDA=OFF", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
    output_of(["cmake", "-S", ".", "-B", str(BUILD), "-G", "Ninja", *options])
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    parts = [part for part in map(part_of, entries) if part.file.suffix in (".c", ".cpp")]
    built = {source for part in parts for source in part.sources}
    # Those files need NVIDIA's and PETSc's headers, so .ci/run checks them apart.
    patterns = ["*.c", "*.cpp", ":!tests/nvml_declarations.cpp", ":!bench/workloads/poisson_petsc.c"]
    names = output_of(["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns])
    others = [ROOT / name for name in names.splitlines() if ROOT / name not in built]
    parts += [Part(file, [file], []) for file in others if file.exists()]
    return sorted(parts, key=lambda part: -sum(source.stat().st_size for source in part.sources))


def passes(part: Part, setup: str, again: bool) -> bool:
    mark = None
    if part.compiler:
        text = output_of([*part.compiler, "-E", "-C", "-dD", "-P", "-w", str(part.file)])
        whole = "\n".join([setup, *part.compiler, text]).replace(str(ROOT), "")
        mark = PASSED / hashlib.sha256(whole.encode()).hexdigest()
    if mark and mark.exists() and not again:
        return True
    flags = ["--", *part.compiler[1:]] if part.compiler else ["-p", str(BUILD)]
    result = subprocess.run([*TIDY, str(part.file), *flags], cwd=ROOT, text=True, capture_output=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    elif mark:
        mark.touch()
    return result.returncode == 0


def main(arguments: list[str]) -> int:
    wanted = [word for word in arguments if word != "--all"] or [""]
    parts = [part for part in find_parts() if any(word in part.file.name for word in wanted)]
    setup = "\n".join([*TIDY, output_of(["clang-tidy", "--version"]), (ROOT / ".clang-tidy").read_text()])
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda part: passes(part, setup, "--all" in arguments), parts))
    print(f"clang-tidy: {sum(results)} of {len(results)} parts pass")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
