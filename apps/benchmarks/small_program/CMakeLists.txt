# For compare_libtorch.py. LibTorch is linked by hand, so that its GPU libraries stay out.
cmake_minimum_required(VERSION 3.25)
project(small_program CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(stretto REQUIRED)
stretto_add_standalone(with_stretto with_stretto.cpp)

add_executable(with_libtorch with_libtorch.cpp)
target_include_directories(with_libtorch SYSTEM PRIVATE
  ${TORCH}/include ${TORCH}/include/torch/csrc/api/include)
target_link_libraries(with_libtorch PRIVATE ${TORCH}/lib/libtorch_cpu.so ${TORCH}/lib/libc10.so)
