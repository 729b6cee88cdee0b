# rattler-build build --recipe packaging/conda/recipe.yaml --channel conda-forge
package:
  name: gpuseat
  version: 0.2.0

source:
  - path: ../..
  # conda-forge has no package of it.
  - url: https://deb.debian.org/debian/pool/main/libc/libcsv/libcsv_3.0.3+dfsg.orig.tar.gz
    sha256: 06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef
    target_directory: libcsv

build:
  number: 0
  skip: not linux
  script:
    - $CC $CFLAGS -c libcsv/libcsv.c -o libcsv/csv.o
    - cmake -S . -B build-conda -G Ninja $CMAKE_ARGS -DCSV_INCLUDE_DIR="$PWD/libcsv" -DCSV_LIBRARY="$PWD/libcsv/csv.o" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DGPUSEAT_CUDA=OFF -DGPUSEAT_EXAMPLES=OFF -DGPUSEAT_PYTHON_DIR="${SP_DIR#"$PREFIX"/}"
    - cmake --build build-conda
    - cmake --install build-conda

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - sysroot_${{ target_platform }} 2.28.*
    - cmake >=3.22
    - ninja
    - pkg-config
  host:
    - fmt >=8
    - libhwloc >=2.1
    - libxml2-devel  # hwloc's pkg-config file asks for it
    - ncurses
    - nlohmann_json >=3.9
    - pcre2
    - pcre2-static
    - python
    - tomlplusplus >=3
  run:
    - python
  ignore_run_exports:
    # Only their headers or archives are used.
    by_name: [fmt, pcre2, tomlplusplus, libxml2, libxml2-16]

tests:
  - script:
      - gpuseat run -n 2 --gpus-per-rank 0 -- true
      - python -c "import gpuseat; assert list(gpuseat.Executor(2, gpus_per_rank=0).map(abs, [-1])) == [1]"
  - package_contents:
      include: [gpuseat/gpuseat.h]
      files: [lib/libgpuseat.so.1, lib/pkgconfig/gpuseat.pc]

about:
  license: Apache-2.0 AND BSD-3-Clause AND LGPL-2.1-or-later
  license_file: [LICENSE, libcsv/COPYING.LESSER]
  summary: Gives each process of a job its GPU, cores and memory
