# A project of its own, which uses an installed Stretto:
#
#   cmake -S apps/examples -B examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples
cmake_minimum_required(VERSION 3.25)
project(stretto_examples C CXX)
find_package(stretto REQUIRED)

foreach(name actor_critic custom_algorithm custom_model dcgan gan getting_started lstm own_loop
    sensor_classifier serve_while_training two_towers vae)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE stretto::stretto)
endforeach()

foreach(name guest_training predict)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE stretto::c)
endforeach()

stretto_add_standalone(spirals spirals.cpp)

stretto_add_plugin(cpu_kernel cpu_kernel.cpp)
stretto_add_plugin(new_op new_op.cpp)

if(stretto_emulator_FOUND)
  stretto_add_emulated(cuda_kernel_test cuda_kernel_test.cpp cuda_kernel.cu)
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER AND stretto_cuda_FOUND)
  enable_language(CUDA)
  stretto_add_plugin(cuda_kernel cuda_kernel.cu)
endif()
