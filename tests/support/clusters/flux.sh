# shellcheck shell=bash disable=SC2154
# Part of init.sh. The instance's first broker is on n1, as the system's would be on a node of its own.
mkdir "$home/conf" "$home"/n{1,2}
flux keygen "$home/certificate"
flux R encode --ranks=0-1 --hosts=n1,n2 --cores=0-1 --gpus=0-3 >"$home/R"
cat >"$home/conf/flux.toml" <<END
[bootstrap]
curve_cert = "$home/certificate"
hosts = [{host = "n1", bind = "tcp://10.99.0.11:8050", connect = "tcp://10.99.0.11:8050"}, {host = "n2"}]
[resource]
path = "$home/R"
noverify = true
END
for node in n1 n2; do
  on $node env -u FLUX_URI flux broker --config-path="$home/conf" -Srundir="$home/$node" -Sbroker.rc2_none &
done
retry flux resource list
