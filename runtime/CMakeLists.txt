stretto_module(runtime
  USES core
  LINKS stretto_cpu
  SOURCES devices.cpp factories.cpp graph.cpp streams.cpp transfer.cpp)
target_compile_definitions(stretto_runtime PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")

if(STRETTO_HAS_CUDA)
  target_link_libraries(stretto_runtime PRIVATE stretto_cuda)
  set_property(SOURCE src/devices.cpp PROPERTY COMPILE_DEFINITIONS STRETTO_HAS_CUDA)
endif()
