#!/bin/bash
# The first process of the test cluster's namespaces: killing it ends the cluster and nothing else.
# Arguments: the cluster's directory, then the cgroup controllers to mount there.
set -eu
home=$1
shift

# Resolvers ignore 127.0.0.1, and Open MPI will not span hosts over the loopback device.
ip link set lo up
ip address add 127.0.0.2/8 dev lo
ip link add inside type bridge
ip address add 10.99.0.1/32 dev inside
ip link set inside addrgenmode none up
hostname head
mount --bind "$home/hosts" /etc/hosts

# A /dev with four GPUs. No driver has major number 60, so only a cgroup's refusal tells them apart.
mkdir "$home/dev"
mount -t tmpfs none "$home/dev"
cp -a /dev/{null,zero,full,random,urandom,tty} "$home/dev"
mkdir -m 1777 "$home/dev/shm"
mkdir "$home/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666 none "$home/dev/pts"
ln -s pts/ptmx "$home/dev/ptmx"
ln -s /proc/self/fd "$home/dev/fd"
for number in 0 1 2 3; do mknod -m 666 "$home/dev/nvidia$number" c 60 "$number"; done
mknod -m 666 "$home/dev/nvidiactl" c 60 255
mount --rbind "$home/dev" /dev

for controller in "$@"; do
  mkdir -p "$home/cgroup/$controller"
  mount -t cgroup -o "$controller" cgroup "$home/cgroup/$controller"
done

slurmctld -D -c &
for node in n1 n2; do
  unshare --uts sh -c "hostname $node && exec slurmd -D -N $node" &
done
touch "$home/ready"
wait
