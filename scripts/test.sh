#!/bin/sh
# Installs what the tests need, builds them and runs them. Arguments go to pytest, but for --build-only.
set -eu
cd "$(dirname "$0")/.."
scripts/install-packages.sh libgmock-dev libgtest-dev librapidcheck-dev python3-pytest python3-pytest-xdist \
  python3-pytest-timeout hwloc-nox openmpi-bin libopenmpi-dev mpich libmpich-dev slurm-wlm iproute2 shellcheck hyperfine time tmux \
  gfortran zsh fish man-db groff-base environment-modules dpkg-dev file ccache \
  prometheus prometheus-node-exporter parallel snakemake gromacs qemu-user libjemalloc2 libtirpc3
[ "$(uname -m)" = aarch64 ] || scripts/install-packages.sh g++-aarch64-linux-gnu
# Grid Engine is only unpacked: installed, it would bring a mail server, start daemons and put a qsub on PATH.
if [ ! -d build-gridengine ]; then
  unpacked=$(mktemp -d build-gridengine.XXXXXX)
  chmod 755 "$unpacked"
  (cd "$unpacked" && apt-get download -qq gridengine-common gridengine-client gridengine-master gridengine-exec 2>log) ||
    echo "Grid Engine cannot be fetched, so its tests are skipped: $(cat "$unpacked/log")"
  for package in "$unpacked"/*.deb; do [ ! -f "$package" ] || dpkg-deb --extract "$package" "$unpacked"; done
  if [ -d "$unpacked/usr" ]; then mv "$unpacked" build-gridengine; else rm -r "$unpacked"; fi
fi
scripts/build.sh build -DGPUSEAT_TESTS=ON -DGPUSEAT_WERROR=ON
[ "${1:-}" != --build-only ] || exit 0
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --progress --output-junit test-results/unit.xml
# Debian's packages serve Debian's Python, whichever is first on PATH.
/usr/bin/python3 -m pytest --quiet --numprocesses 4 --dist loadgroup --junitxml=build/test-results/cli.xml "$@"
