#!/bin/sh
# Slurm's Prolog and Epilog in one: records a job's GPUs, and leaves a few lines on their use with the job.
# It always succeeds, since a failure would drain the node. docs/administering.md has the set-up.
PATH=$(dirname "$(readlink -f "$0")")/../../bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin${PATH:+:$PATH}
export PATH
: "${GPUSEAT_SPOOL:=/run/gpuseat-jobs}"
case ${SLURM_JOB_ID-} in '' | *[!0-9]*) exit 0 ;; esac
place=$GPUSEAT_SPOOL/$SLURMD_NODENAME-$SLURM_JOB_ID

begin() {
  [ -n "${SLURM_JOB_GPUS-}" ] || return
  umask 077
  # A job that is requeued keeps its number.
  rm -rf "$place"
  mkdir -p "$place" || return
  # In a session of its own, since Slurm kills what a prolog leaves in its process group.
  # shellcheck disable=SC2016
  setsid --fork --wait sh -c 'flock "$1/running" gpuseat top --record "$1" &' sh "$place" </dev/null >/dev/null 2>"$place/errors"
}

# The paths are the user's choice, so only the user's own rights are used on them.
deliver() {
  records=$(timeout 10 scontrol show job "$SLURM_JOB_ID") || return
  # The number of an array's last job stands for all of its jobs, and so does that of a heterogeneous job's first.
  record=$(printf '%s\n' "$records" | awk -v own="JobId=$SLURM_JOB_ID" '/^JobId=/ { wanted = $1 == own } wanted')
  errors=$(printf '%s\n' "$record" | sed -n 's/^   StdErr=//p' | tail -n 1)
  directory=$(printf '%s\n' "$record" | sed -n 's/^   WorkDir=//p' | tail -n 1)
  # shellcheck disable=SC2016
  timeout -k 1 10 setpriv --reuid "$SLURM_JOB_UID" --regid "$(id -g "$SLURM_JOB_UID")" --init-groups --reset-env \
    /bin/sh -c 'umask 077; [ -f "$1" ] || shift; flock "$1" tee -a "$1"' \
    sh "$errors" "${directory:?}/slurm-$SLURM_JOB_ID.gpus" >/dev/null
}

finish() {
  [ -d "$place" ] || return
  if summary=$(timeout 20 gpuseat report --brief "$place"); then
    printf '\n%s\n' "$summary" | deliver
  else
    logger -t gpuseat "job $SLURM_JOB_ID was not recorded: $(head -n 1 "$place/errors")"
  fi
  # The recorder ends when its file has gone. Other epilogs may need the GPUs to themselves.
  rm -f "$place"/*.recording
  flock --wait 5 "$place/running" true
  rm -rf "$place"
}

case ${SLURM_SCRIPT_CONTEXT-} in
  prolog_slurmd) begin ;;
  epilog_slurmd) finish ;;
esac
exit 0
