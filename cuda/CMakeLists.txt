# The emulator compiles these files again, for the host.
set(kernel_sources
  arithmetic.cu attention.cu attention_tables.cu batch_norm.cu batch_norm_backward.cu batching.cu
  copies.cu copy_many.cu functions.cu fused.cu indexing.cu muon.cu optimizer.cu ordering.cu
  padding.cu planes.cu pooling.cu random.cu reduction.cu resample.cu rows.cu softmax.cu)
list(TRANSFORM kernel_sources PREPEND kernels/)

stretto_module(cuda
  USES core
  LINKS CUDA::cudart_static ${CMAKE_DL_LIBS}
  SOURCES
    allocator.cpp backend.cpp capture.cpp counting.cpp devices.cpp faults.cpp status.cpp streams.cpp
    transfers.cpp cublas/api.cpp cublas/matmul.cpp cublas/product.cpp cudnn/api.cpp
    cudnn/attention.cpp cudnn/attention_graph.cpp cudnn/attention_planner.cpp cudnn/convolution.cpp
    cudnn/convolution_graph.cpp cudnn/handle.cpp cudnn/plans.cpp cudnn/runner.cpp nvidia/platform.cpp
    ${kernel_sources})

# The emulator replaces whichever of these two is built, so it must be an object file of its own.
set_property(SOURCE src/nvidia/without_frontend.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(STRETTO_CUDNN_FRONTEND_INCLUDE_DIR)
  target_sources(stretto_cuda PRIVATE src/nvidia/attention_plans.cpp)
  # Under another name, so that a host program may have a version of its own.
  set_source_files_properties(src/nvidia/attention_plans.cpp PROPERTIES
    COMPILE_DEFINITIONS "NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING;CUDNN_FRONTEND_SKIP_JSON_LIB;NV_CUDNN_FRONTEND_DISABLE_LOGGING;cudnn_frontend=stretto_cudnn_frontend"
    COMPILE_OPTIONS "-isystem${STRETTO_CUDNN_FRONTEND_INCLUDE_DIR};-Os;-ffunction-sections")
else()
  target_sources(stretto_cuda PRIVATE src/nvidia/without_frontend.cpp)
endif()

if(STRETTO_NCCL_INCLUDE_DIR)
  target_sources(stretto_cuda PRIVATE src/nccl/api.cpp src/nccl/communicator.cpp src/nccl/connection.cpp)
  target_include_directories(stretto_cuda SYSTEM PRIVATE ${STRETTO_NCCL_INCLUDE_DIR})
else()
  target_sources(stretto_cuda PRIVATE src/nccl/without_nccl.cpp)
endif()

cmake_path(GET STRETTO_CUDNN_LIBRARY PARENT_PATH cudnn_library_dir)
list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
target_include_directories(stretto_cuda SYSTEM PRIVATE ${STRETTO_CUDNN_INCLUDE_DIR})
set_property(SOURCE src/devices.cpp PROPERTY COMPILE_DEFINITIONS
  STRETTO_CUDA_ARCHITECTURES="${architectures}")
set_property(SOURCE src/nvidia/platform.cpp PROPERTY COMPILE_DEFINITIONS
  STRETTO_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}"
  STRETTO_CUDNN_LIBRARY_DIR="${cudnn_library_dir}"
  STRETTO_NCCL_LIBRARY_DIR="$<IF:$<BOOL:${STRETTO_NCCL_INCLUDE_DIR}>,${STRETTO_NCCL_INCLUDE_DIR}/../lib,${cudnn_library_dir}>")

# With warnings as errors, a kernel that spills registers does not build.
set(nvcc_flags --expt-relaxed-constexpr -Xptxas=--warn-on-spills -Xfatbin=-compress-all)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)  # Some drivers for 12 cannot unpack it.
  list(APPEND nvcc_flags --compress-mode=size)
endif()
if(STRETTO_WERROR)
  list(APPEND nvcc_flags -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(stretto_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
set_target_properties(stretto_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)
