#!/bin/sh
# Fuzzes the parsers named, or all, for SECONDS each (default 600). Findings land in build-fuzz/findings;
# copy one to tests/fuzz/cases to make it a test.
set -eu
cd "$(dirname "$0")/.."
seconds=${1:-600}
[ $# -eq 0 ] || shift
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(ls tests/fuzz/cases)
scripts/install-packages.sh clang libclang-rt-dev libgmock-dev libgtest-dev librapidcheck-dev
cmake -S . -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DGPUSEAT_TESTS=ON -DGPUSEAT_CUDA=OFF \
  -DGPUSEAT_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O1
cmake --build build-fuzz --target fuzzer
for target in "$@"; do
  mkdir -p "build-fuzz/corpus/$target" build-fuzz/findings
  GPUSEAT_FUZZ=$target build-fuzz/bin/fuzzer -max_total_time="$seconds" -timeout=10 -max_len=4096 -print_final_stats=1 \
    -artifact_prefix="build-fuzz/findings/$target-" "build-fuzz/corpus/$target" "tests/fuzz/cases/$target"
done
