#!/bin/sh
# Tests the tarball, the .deb, the wheel and builds from a git URL, from outside the checkout.
# Run scripts/test.sh first, which builds the stand-ins.
set -eu
cd "$(dirname "$0")/.."
scripts/install-packages.sh mypy
scripts/package.sh
/usr/bin/python3 -m pytest --quiet tests/packages/check_packages.py tests/packages/check_python.py
