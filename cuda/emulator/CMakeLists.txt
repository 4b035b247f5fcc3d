# Linked ahead of the library, these objects take the place of nvcc's kernels, of the
# files in nvidia/ and of the CUDA runtime. The rest of the back end is the product's own code.
get_target_property(kernel_sources stretto_cuda SOURCES)
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
list(TRANSFORM kernel_sources PREPEND ${PROJECT_SOURCE_DIR}/cuda/)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -O1)

set(sources
  arithmetic.cpp convolution.cpp cublas.cpp cudnn.cpp cudnn_attention.cpp cudnn_convolution.cpp
  devices.cpp memory.cpp ordering.cpp platform.cpp streams.cpp threads.cpp)
list(TRANSFORM sources PREPEND src/)

add_library(stretto_emulator STATIC ${sources} ${kernel_sources})
target_include_directories(stretto_emulator PUBLIC
  include src ${PROJECT_SOURCE_DIR}/cuda/src ${PROJECT_SOURCE_DIR}/cuda/include
  ${PROJECT_SOURCE_DIR}/core/include)
target_include_directories(stretto_emulator SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${STRETTO_CUDNN_INCLUDE_DIR})
if(STRETTO_NCCL_INCLUDE_DIR)
  target_sources(stretto_emulator PRIVATE src/nccl.cpp)
  target_include_directories(stretto_emulator SYSTEM PUBLIC ${STRETTO_NCCL_INCLUDE_DIR})
  set_property(SOURCE src/platform.cpp PROPERTY COMPILE_DEFINITIONS STRETTO_HAS_NCCL)
endif()
target_link_libraries(stretto_emulator PUBLIC Boost::context)
target_compile_options(stretto_emulator PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing)
stretto_use_internals(stretto_emulator core)
stretto_configure(stretto_emulator)
stretto_build_on_demand(stretto_emulator)
if(STRETTO_INSTALL)
  install(TARGETS stretto_emulator)
  install(DIRECTORY include/ TYPE INCLUDE)
endif()
