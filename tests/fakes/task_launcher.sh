#!/bin/bash
# A stand-in for pbsdsh and blaunch, by the name that it is called by. A host is a UTS namespace.
# Like pbsdsh, it gives a task none of the script's variables, and exits with 0 whatever the task did.
trap 'trap - TERM; kill 0' TERM

on_host() {
  # shellcheck disable=SC2016
  unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

if [ "${0##*/}" = pbsdsh ]; then
  host=$(sed -n "$(($2 + 1))p" "$PBS_NODEFILE")
  shift 3
  on_host "$host" env -i -C / PATH=/bin:/usr/bin ASAN_OPTIONS="$ASAN_OPTIONS" PBS_JOBID="$PBS_JOBID" \
    PBS_TASKNUM=00000002 "$@" >>"$HOME/job-output" 2>&1 &
  wait $! || echo "pbsdsh: task 0x00000000 exit status $?"
  exit 0
fi

tasks=()
for host in $2; do
  LSF_PM_TASKID=$((${#tasks[@]} + 1)) on_host "$host" "${@:4}" &
  tasks+=($!)
done
for task in "${tasks[@]}"; do wait "$task" || exit; done
