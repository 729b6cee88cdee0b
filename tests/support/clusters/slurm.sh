# shellcheck shell=bash disable=SC2154
# Part of init.sh.
for controller in $CONTROLLERS; do
  mkdir -p "$home/cgroup/$controller"
  mount -t cgroup -o "$controller" cgroup "$home/cgroup/$controller"
done

slurmctld -D -c &
for node in n1 n2; do on $node slurmd -D -N $node & done
