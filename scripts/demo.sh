#!/bin/sh
# Builds gpuseat and seats a job on this machine.
set -eu
cd "$(dirname "$0")/.."
scripts/install-packages.sh openmpi-bin libopenmpi-dev
scripts/build.sh build
PATH=$PWD/build/bin:$PATH
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

if gpuseat plan --mps on >/dev/null 2>&1 && [ -x build/bin/nbody ]; then
  show gpuseat plan -n 8
  show mpirun --oversubscribe -n 8 gpuseat run -- whereami
  show gpuseat run -- nbody --seconds 2 --devices 1
  show mpirun --oversubscribe -n 8 gpuseat run -- nbody --seconds 2 --ensemble
  exit
fi
show gpuseat plan -n 2
show mpirun --oversubscribe -n 2 gpuseat run -- grep Cpus_allowed_list /proc/self/status
show gpuseat plan -n 16 --topology examples/eight-gpus.xml
