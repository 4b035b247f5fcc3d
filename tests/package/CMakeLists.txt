cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(stretto 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE stretto::stretto)
