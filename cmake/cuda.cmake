# Sets STRETTO_HAS_CUDA, and enables the language, if nvcc and cuDNN 9 are found.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()

set(usual_gpus "80-real;90")
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "${usual_gpus}" CACHE STRING "The GPUs to compile kernels for")
endif()
enable_language(CUDA)
# A host project that chose none has nvcc's default, one old GPU, and keeps it for its own kernels.
if(NOT PROJECT_IS_TOP_LEVEL AND CMAKE_CUDA_ARCHITECTURES MATCHES "^[5-7][0-9]$")
  message(STATUS "Stretto's kernels are for ${usual_gpus}; for older GPUs, name several architectures")
  set(CMAKE_CUDA_ARCHITECTURES "${usual_gpus}")
endif()
# CMake 3.25.1 does not know that nvcc has C++20.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

find_package(CUDAToolkit 12)
find_path(STRETTO_CUDNN_INCLUDE_DIR cudnn_graph.h
  HINTS ${CUDNN_ROOT} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(STRETTO_CUDNN_LIBRARY NAMES libcudnn.so.9
  HINTS ${CUDNN_ROOT} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
find_path(STRETTO_CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND STRETTO_CUDNN_INCLUDE_DIR AND STRETTO_CUDNN_LIBRARY
   AND STRETTO_CUBLAS_INCLUDE_DIR)
  set(STRETTO_HAS_CUDA ON)
endif()
function(stretto_nccl_is_recent result directory)
  file(STRINGS ${directory}/nccl.h declared REGEX ncclCommInitRankConfig)
  if(NOT declared)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(STRETTO_NCCL_INCLUDE_DIR nccl.h VALIDATOR stretto_nccl_is_recent
  HINTS ${NCCL_ROOT} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
if(STRETTO_HAS_CUDA AND NOT STRETTO_NCCL_INCLUDE_DIR)
  message(STATUS "Without NCCL 2.14 or later (libnccl-dev, or NCCL_ROOT): one GPU at a time")
endif()
function(stretto_frontend_is_recent result directory)
  if(NOT EXISTS ${directory}/cudnn_frontend/utils/cuda_graph_retention.h)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(STRETTO_CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h VALIDATOR stretto_frontend_is_recent
  HINTS ${CUDNN_FRONTEND_ROOT} ${PROJECT_SOURCE_DIR}/build/cudnn-frontend ${CUDAToolkit_INCLUDE_DIRS}
  PATH_SUFFIXES include)
if(STRETTO_HAS_CUDA AND NOT STRETTO_CUDNN_FRONTEND_INCLUDE_DIR)
  message(STATUS "Without cudnn-frontend 1.35 (scripts/install-cudnn-frontend, or CUDNN_FRONTEND_ROOT): "
    "attention on a GPU has no tensor cores")
endif()
