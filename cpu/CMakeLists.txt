stretto_module(cpu
  USES core
  LINKS OpenMP::OpenMP_CXX hwy::hwy ${CMAKE_DL_LIBS}
  SOURCES
    axis_taps.cpp backend.cpp host_processors.cpp launch.cpp processor_limits.cpp team.cpp threads.cpp widened.cpp
    rendezvous/socket.cpp rendezvous/store_server.cpp
    reference/attention.cpp reference/batch_norm.cpp reference/batching.cpp reference/convolution.cpp
    reference/elementwise.cpp reference/indexing.cpp reference/matmul.cpp reference/optimizer.cpp
    reference/ordering.cpp reference/random.cpp reference/reduction.cpp reference/softmax.cpp
    reference/planes.cpp reference/rows.cpp reference/spatial.cpp
    simd/batch_norm.cpp simd/channel_totals.cpp simd/fused.cpp simd/matmul.cpp simd/pixels.cpp
    convolution/convolve.cpp convolution/direct.cpp convolution/division.cpp
    convolution/kept_weights.cpp convolution/kernels.cpp convolution/strips.cpp
    convolution/weights.cpp convolution/winograd.cpp
    inference/kernels.cpp inference/packing.cpp)

# Highway includes each of these in itself, once for each instruction set.
set(vector_sources
  convolution/matrices.cpp convolution/winograd_tiles.cpp simd/activations.cpp simd/attention.cpp
  simd/conversion.cpp simd/cross_entropy.cpp simd/layer_norm.cpp simd/lstm.cpp simd/random.cpp
  simd/instruction_sets.cpp simd/max_pool.cpp simd/peak.cpp simd/pixel_passes.cpp simd/resample.cpp
  simd/depthwise.cpp simd/elementwise.cpp simd/planes.cpp simd/product.cpp simd/reduction.cpp
  simd/narrow_matmul.cpp simd/softmax.cpp simd/transposition.cpp simd/update_rules.cpp
  inference/panels.cpp inference/winograd.cpp)
list(TRANSFORM vector_sources PREPEND src/)
target_sources(stretto_cpu PRIVATE ${vector_sources})
set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Winograd's transforms say themselves where a multiplication and an addition are to be one instruction.
# Random numbers and an optimizer's step have the same bits on every processor.
set_source_files_properties(
  src/convolution/winograd_tiles.cpp src/simd/random.cpp src/simd/update_rules.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# The kernels keep vectors in arrays, which rules out those whose size is known only at run time.
target_compile_definitions(stretto_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Highway marks its NEON code as needing that extension, and GCC cannot inline it into constructors
# that lack the mark. No instruction of the extension is used.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_options(stretto_cpu PRIVATE -march=armv8-a+crypto)
endif()

if(STRETTO_HAS_MPI)
  set(mpi_sources communicator.cpp fellowship.cpp hosts.cpp library.cpp)
else()
  set(mpi_sources without_mpi.cpp)
endif()
list(TRANSFORM mpi_sources PREPEND src/mpi/)
target_sources(stretto_cpu PRIVATE ${mpi_sources})
if(STRETTO_HAS_MPI)
  set_source_files_properties(${mpi_sources} PROPERTIES
    COMPILE_OPTIONS "-isystem;${STRETTO_MPI_INCLUDE_DIR}"
    COMPILE_DEFINITIONS STRETTO_MPI_LIBRARY_DIR="${STRETTO_MPI_LIBRARY_DIR}")
endif()

if(STRETTO_HAS_GLOO)
  target_sources(stretto_cpu PRIVATE src/rendezvous/gloo_collectives.cpp src/rendezvous/gloo_communicator.cpp
    src/rendezvous/job.cpp src/rendezvous/store.cpp)
  target_link_libraries(stretto_cpu PRIVATE stretto_deps::gloo)
else()
  target_sources(stretto_cpu PRIVATE src/rendezvous/without_gloo.cpp)
endif()

if(STRETTO_HAS_ONEDNN)
  target_sources(stretto_cpu PRIVATE
    src/onednn/convolution.cpp src/onednn/imports.cpp src/onednn/library_threads.cpp src/onednn/matmul.cpp)
  target_compile_definitions(stretto_cpu PRIVATE STRETTO_HAS_ONEDNN)
  target_link_libraries(stretto_cpu PRIVATE stretto_deps::onednn)
endif()
