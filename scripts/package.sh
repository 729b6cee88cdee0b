#!/bin/bash
# Builds a tarball, a .deb and a wheel that need only glibc 2.28, in build-portable. Needs Debian 12 and micromamba.
# The compiler and the header libraries come from conda-forge; the others are built from Debian's sources.
# With the argument `wheel`, it builds only that.
set -euo pipefail
shopt -s extglob
cd "$(dirname "$0")/.."
scripts/install-packages.sh make bzip2 dpkg-dev file ccache
work=$PWD/build-portable
tools=$work/tools
static=$work/static
platform=linux-$(uname -m | sed s/x86_64/64/)

[ -d "$tools" ] || micromamba create --quiet --yes --prefix "$tools" --channel conda-forge \
  "gxx_$platform=13" "sysroot_$platform=2.28" fmt=9 nlohmann_json tomlplusplus
CC=$tools/bin/$(uname -m)-conda-linux-gnu-gcc
CXX=${CC%gcc}g++
# cuBLAS needs a libgcc_s, which the sysroot lacks.
LDFLAGS=-Wl,-rpath-link,$tools/lib
export CC CXX LDFLAGS
# The compiler would have everything that it links look for libraries in its own directory.
sed -i 's|%{!static:-rpath [^}]*}||' "$tools"/lib/gcc/*/*/specs

# Leaves the system's own lists and sources alone.
apt_sources() {
  apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/apt/sources" \
    -o Dir::State::Lists="$work/apt/lists" -o Dir::Cache="$work/apt/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

# build_static PACKAGE CONFIGURE_OPTION...
build_static() {
  local source=$work/$1
  [ ! -e "$source/installed" ] || return 0
  mkdir -p "$source" "$work"/apt/{sources,lists/partial}
  sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >"$work/apt/sources/debian.sources"
  (
    cd "$source"
    apt_sources update
    apt_sources source --download-only --tar-only "$1"
    tar --extract --strip-components=1 --file "$1"_*.orig.tar.@(gz|bz2|xz)
    ./configure --quiet --prefix="$static" "${@:2}" CFLAGS=-O2 PKG_CONFIG_LIBDIR="$static/lib/pkgconfig"
    make --silent --jobs="$(nproc)" install
    touch installed
  ) >"$source/log"
}

build_static hwloc --enable-static --disable-shared --localstatedir=/var \
  --disable-{cairo,libxml2,libudev,pci,opencl,cuda,nvml,rsmi,levelzero,gl}
build_static ncurses --enable-widec --enable-pc-files --with-pkg-config-libdir="$static/lib/pkgconfig" \
  --without-{shared,debug,cxx,cxx-binding,ada,progs,tests,manpages,gpm} --disable-db-install \
  --with-default-terminfo-dir=/usr/share/terminfo --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo
build_static libcsv --enable-static --disable-shared
build_static pcre2 --enable-static --disable-shared --enable-jit

mkdir -p "$work/notices"
for package in hwloc ncurses; do cp "$work/$package/COPYING" "$work/notices/$package"; done
cp "$work/libcsv/COPYING.LESSER" "$work/notices/libcsv"
cp "$work/pcre2/LICENCE" "$work/notices/pcre2"
for package in libfmt-dev nlohmann-json3-dev libtomlplusplus-dev; do
  cp "/usr/share/doc/$package/copyright" "$work/notices/${package%-dev}"
done

export PKG_CONFIG_LIBDIR=$static/lib/pkgconfig
options=(-DCMAKE_PREFIX_PATH="$static;$tools" -DGPUSEAT_NOTICES="$(printf '%s;' "$work"/notices/*)")

[ -d "$work/python" ] || micromamba create --quiet --yes --prefix "$work/python" --channel conda-forge \
  python=3.10 pip scikit-build-core auditwheel patchelf ipykernel
rm -rf "$work/plain" "$work"/*.whl
# So that the tarball, in its own directory, compiles nothing again.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros \
  CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
  "$work/python/bin/pip" wheel --quiet --no-build-isolation --no-index --wheel-dir "$work/plain" \
  --config-settings=build-dir="$work/wheel" "${options[@]/#-D/--config-settings=cmake.define.}" .
PATH=$work/python/bin:$PATH auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat --wheel-dir "$work" \
  --exclude libgpuseat-nvidia.so "$work"/plain/*.whl
[ "${1-}" != wheel ] || exit 0

CUDAHOSTCXX=$CXX scripts/build.sh "$work/gpuseat" -DGPUSEAT_EXAMPLES=OFF "${options[@]}"
cpack --config "$work/gpuseat/CPackConfig.cmake" -B "$work" -D CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF \
  -D CPACK_DEBIAN_PACKAGE_DEPENDS='libc6 (>= 2.28)'
