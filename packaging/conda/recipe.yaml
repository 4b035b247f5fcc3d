# For rattler-build. `scripts/release conda` fills build/conda-sources and builds this.
package:
  name: stretto
  version: ${{ env.get("STRETTO_VERSION") }}

source:
  - path: ../../build/conda-sources

build:
  number: 0
  script:
    # Four small libraries come with the sources, and end up within Stretto's own.
    - install -D -t $PREFIX/lib/stretto small/lib/*.a
    - >-
      cmake $CMAKE_ARGS -S . -B built -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib
      -DSTRETTO_BUILD_TESTS=OFF -DSTRETTO_WITH_CUDA=OFF
      -DSTRETTO_csv_LIBRARY=$PREFIX/lib/stretto/libcsv.a -DSTRETTO_inih_LIBRARY=$PREFIX/lib/stretto/libinih.a
      -DSTRETTO_csv_INCLUDE_DIR=$PWD/small/include -DSTRETTO_inih_INCLUDE_DIR=$PWD/small/include
      -DSTRETTO_STB_INCLUDE_DIR=$PWD/small/include -DSTRETTO_PROTOZERO_INCLUDE_DIR=$PWD/small/include
    - cmake --build built --parallel $CPU_COUNT -- -k 0
    - cmake --install built --strip

requirements:
  build: [gxx_linux-64 13.*, sysroot_linux-64 2.28.*, cmake, ninja]
  host: [brotli, bzip2, cli11, dlpack, fmt, giflib, libarchive, libcurl, libhwy, libiconv, libjpeg-turbo, libpng,
    libtiff, libutf8proc, libwebp-base, nlohmann_json, onednn * omp*, oniguruma, openmpi, openssl, pugixml, snappy, xxhash,
    yaml-cpp, zlib, zstd]
  ignore_run_exports:
    from_package: [openmpi]  # It is loaded only under mpirun.

tests:
  - script: [stretto info]

about:
  license: Apache-2.0
  license_file: [LICENSE, small/licenses/]
  summary: Deep learning in C++, with no Python underneath
