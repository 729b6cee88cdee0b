#!/bin/sh
# Builds gpuseat and installs it in the directory named, or else in ~/.local.
set -eu
prefix=$(realpath -m -- "${1:-$HOME/.local}")
cd "$(dirname "$0")/.."
# Other systems must bring the packages themselves, and CMake names any that is missing.
if command -v apt-get >/dev/null; then scripts/install-packages.sh; fi
scripts/build.sh build
cmake --install build --prefix "$prefix" >/dev/null
echo "gpuseat is installed in $prefix/bin, which must be on your PATH."
