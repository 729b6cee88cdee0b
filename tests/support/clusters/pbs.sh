# shellcheck shell=bash disable=SC2154
# Part of init.sh. With CONTROLLERS, the cgroups hook runs, and makes a vnode of each NUMA node.

# PBS's own scripts set it up, and write to these directories.
cp -a /etc "$home/etc"
mount --bind "$home/etc" /etc
mount -t tmpfs -o mode=1777 none /var/tmp
# It refuses a home below a directory that all may write.
mount -t tmpfs -o mode=755 none /run
mkdir -m 1777 /run/postgresql

# Starts this host's daemons. It has a mount namespace of its own, unless it is the server.
start_pbs() {
  local host server
  host=$(hostname)
  server=$([ "$host" = head ] && echo 1 || echo 0)
  [ "$server" = 1 ] || mount --bind "$(mktemp -p "$home")" /etc/pbs.conf
  printf '%s\n' PBS_SERVER=head "PBS_EXEC=$PREFIX" "PBS_HOME=/run/$host" PBS_START_{SERVER,SCHED,COMM}="$server" \
    PBS_START_MOM=$((1 - server)) >/etc/pbs.conf
  chmod 644 /etc/pbs.conf
  "$PREFIX/libexec/pbs_habitat"
  # shellcheck disable=SC2016
  [ "$server" = 1 ] || printf '%s\n' '$usecp *:/ /' '$min_check_poll 1' '$max_check_poll 2' >>"/run/$host/mom_priv/config"
  "$PREFIX/libexec/pbs_init.d" start
}

# What the hook looks at: a cgroup tree that is this host's alone, the cards on the bus, and nvidia-smi.
prepare_for_hook() {
  local controller number
  mount -t tmpfs none /sys/bus/pci/devices
  for number in 0 1 2 3; do mkdir "/sys/bus/pci/devices/0000:$(printf %x $((17 + 4 * number))):00.0"; done
  umount --recursive --lazy /sys/fs/cgroup
  mount -t tmpfs none /sys/fs/cgroup
  for controller in $CONTROLLERS; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  done
}

enter_own_cgroups() {
  local controller group
  for controller in $CONTROLLERS; do
    group=/sys/fs/cgroup/$controller/${home##*/}/$1
    mkdir "$group"
    [ "$controller" != cpuset ] || for name in cpus mems; do cat "$group/../cpuset.$name" >"$group/cpuset.$name"; done
    echo 0 >"$group/cgroup.procs"
  done
}

export home
export -f start_pbs prepare_for_hook
start_pbs
retry qmgr -c "set server flatuid=true, job_history_enable=true, scheduler_iteration=2"
qmgr -c "create resource ngpus type=long, flag=nh"
sed -i 's/^resources: "/&ngpus, /' "/run/head/sched_priv/sched_config"
kill -HUP "$(cat "/run/head/sched_priv/sched.lock")"

if [ -n "$CONTROLLERS" ]; then
  for number in 0 1 2 3; do
    printf '<gpu id="0000:%x:00.0"><minor_number>%d</minor_number><uuid>GPU-%08x-aaaa-bbbb-cccc-000000000000</uuid></gpu>' \
      $((17 + 4 * number)) $number $number
  done >"$home/cards"
  printf '#!/bin/sh\necho "<log>"; cat %s; echo "</log>"\n' "$home/cards" >"$home/nvidia-smi"
  chmod 755 "$home/nvidia-smi"
  cat >"$home/hook.json" <<END
{"vnode_per_numa_node": true, "use_hyperthreads": true, "nvidia-smi": "$home/nvidia-smi",
 "cgroup": {"cpuset": {"enabled": true}, "devices": {"enabled": true, "allow": ["b *:* rwm", "c 1:* rwm", "c 5:* rwm", "c 136:* rwm"]}}}
END
  qmgr -c "import hook pbs_cgroups application/x-config default $home/hook.json"
  qmgr -c "set hook pbs_cgroups enabled=true"
fi

for node in n1 n2; do
  if [ -n "$CONTROLLERS" ]; then
    (enter_own_cgroups $node && on $node unshare --mount --cgroup bash -ec "prepare_for_hook; start_pbs")
    qmgr -c "create node $node"
    # The hook finds the cards when the daemon starts anew, once the server has sent it.
    until pbsnodes -v "${node}[0]"; do
      sleep 3
      kill -HUP "$(cat /run/$node/mom_priv/mom.lock)"
      sleep 3
    done
  else
    on $node unshare --mount bash -ec start_pbs
    qmgr -c "create node $node resources_available.ngpus=4, resources_available.ncpus=8"
  fi
done
