#!/bin/bash
# The first process of a test cluster's namespaces: killing it ends the cluster and nothing else.
# Arguments: the cluster's directory, and the script that starts its scheduler.
set -eu
home=$1

# The hosts head, n1 and n2 each have a name and a network of their own, on a bridge that leads nowhere else.
ip link set lo up
ip link add inside type bridge
ip address add 10.99.0.1/24 dev inside
ip link set inside addrgenmode none up
hostname head
printf '%s\n' "127.0.0.1 localhost" "10.99.0.1 head" "10.99.0.11 n1" "10.99.0.12 n2" >"$home/hosts"
mount --bind "$home/hosts" /etc/hosts
on() { nsenter --net="$home/$1.net" --uts="$home/$1.uts" "${@:2}"; }
for node in n1 n2; do
  touch "$home/$node".{net,uts}
  unshare --net="$home/$node.net" --uts="$home/$node.uts" hostname $node
  ip link add $node type veth peer eth0 netns "$home/$node.net"
  ip link set $node master inside addrgenmode none up
  on $node ip -batch - <<END
link set lo up
address add 10.99.0.1${node#n}/24 dev eth0
link set eth0 addrgenmode none up
END
done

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

# A user for jobs, who can read the checkout even if it is closed to others.
for file in passwd group; do cp /etc/$file "$home" && mount --bind "$home/$file" /etc/$file; done
echo "scientist:x:$USER_ID:$USER_ID::$home:/bin/bash" >>/etc/passwd
echo "scientist:x:$USER_ID:" >>/etc/group
mkdir -m 755 "$home/open"
directory=
IFS=/ read -ra names <<<"${0#/}"
for name in "${names[@]::${#names[@]}-1}"; do
  directory=$directory/$name
  [ -n "$(find "$directory" -maxdepth 0 -perm -o=x)" ] || mount -t overlay -o "lowerdir=$home/open:$directory" none "$directory"
done

# Daemons take a while to listen.
retry() { until "$@"; do sleep 0.2; done; }

# shellcheck source=/dev/null
. "$2"
touch "$home/ready"
sleep infinity &
wait
