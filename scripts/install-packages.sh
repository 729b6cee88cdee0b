#!/bin/sh
# Installs what is missing, on Debian or Ubuntu, of what the build needs and of the packages named.
set -eu
missing=
for package in g++ cmake ninja-build pkg-config libhwloc-dev libfmt-dev nlohmann-json3-dev \
  libtomlplusplus-dev libncurses-dev libcsv-dev libpcre2-dev "$@"; do
  [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
