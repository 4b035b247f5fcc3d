cmake_minimum_required(VERSION 3.25)
project(stretto VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Deep learning in C++, with no Python underneath")

option(STRETTO_BUILD_APPS "Build the stretto program and the examples" ${PROJECT_IS_TOP_LEVEL})
option(STRETTO_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(STRETTO_WITH_CUDA "Build the CUDA back end, if nvcc and cuDNN are found" ON)
option(STRETTO_WITH_ONEDNN "Use oneDNN, if it is found, for matmul and general convolution" ON)
option(STRETTO_WITH_CURL "Use libcurl, if it is found, to download datasets" ON)
option(STRETTO_STATIC_LIBARCHIVE "Link libarchive statically, which spares 30 MB of ICU" OFF)
option(STRETTO_WERROR "Treat warnings as errors" OFF)
option(STRETTO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(core)
add_subdirectory(cpu)
if(STRETTO_HAS_CUDA)
  add_subdirectory(cuda)
endif()
foreach(module runtime autograd nn optim data trainer algorithms recipes)
  add_subdirectory(${module})
endforeach()

if(STRETTO_BUILD_APPS)
  add_subdirectory(apps)
endif()
if(STRETTO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/package.cmake)
