stretto_module(runtime
  USES core
  LINKS stretto_cpu stretto_cpu_internal
  SOURCES devices.cpp factories.cpp graph.cpp interop.cpp ranks.cpp streams.cpp transfer.cpp)
target_include_directories(stretto_runtime SYSTEM PRIVATE ${STRETTO_DLPACK_INCLUDE_DIR})

if(STRETTO_HAS_CUDA)
  target_link_libraries(stretto_runtime PRIVATE stretto_cuda stretto_cuda_internal)
  set_property(SOURCE src/devices.cpp src/ranks.cpp PROPERTY COMPILE_DEFINITIONS STRETTO_HAS_CUDA)
endif()
