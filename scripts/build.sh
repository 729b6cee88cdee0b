#!/bin/sh
# Builds in the directory named, with the CMake options that follow.
set -eu
directory=$1
shift
root=$(cd "$(dirname "$0")/.." && pwd)
# A directory that exists keeps its generator.
[ -e "$directory/CMakeCache.txt" ] || set -- -G Ninja "$@"
if command -v ccache >/dev/null; then
  # These let it cache what uses a precompiled header.
  launcher="env;CCACHE_DEPEND=1;CCACHE_SLOPPINESS=pch_defines,time_macros;ccache"
  set -- "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher" "-DCMAKE_CUDA_COMPILER_LAUNCHER=$launcher" "$@"
fi
cmake -S "$root" -B "$directory" "$@"
cmake --build "$directory" --parallel "$(nproc)"
