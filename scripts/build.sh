#!/bin/sh
# Builds in the directory named, with the CMake options that follow.
set -eu
directory=$1
shift
# A directory that exists keeps its generator.
[ -e "$directory/CMakeCache.txt" ] || set -- -G Ninja "$@"
cmake -S "$(dirname "$0")/.." -B "$directory" "$@"
cmake --build "$directory" --parallel "$(nproc)"
