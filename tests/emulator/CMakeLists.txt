# Linked ahead of the libraries, these objects take the place of nvcc's kernels, of
# nvidia/platform.cpp and of the CUDA runtime. The rest of the back end is the product's own code.
get_target_property(sources stretto_cuda SOURCES)
list(FILTER sources INCLUDE REGEX "\\.cu$")
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/cuda/)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -O1)

add_library(stretto_emulator OBJECT
  arithmetic.cpp convolution.cpp cublas.cpp cudnn.cpp devices.cpp memory.cpp ordering.cpp
  platform.cpp streams.cpp threads.cpp ${sources})
target_include_directories(stretto_emulator PUBLIC include ..)
target_link_libraries(stretto_emulator PUBLIC stretto_cuda_internals Boost::context)
target_compile_options(stretto_emulator PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing)
stretto_use_support(stretto_emulator)
stretto_configure(stretto_emulator)
