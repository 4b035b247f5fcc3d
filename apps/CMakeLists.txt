add_executable(stretto stretto/main.cpp)
stretto_link_as_host(stretto)
target_link_libraries(stretto PRIVATE stretto_third_party)

# The other examples are built against the installed package; see examples/CMakeLists.txt.
add_executable(getting_started examples/getting_started.cpp)
target_link_libraries(getting_started PRIVATE stretto_cli)

add_executable(plain_models EXCLUDE_FROM_ALL benchmarks/plain_models.cpp)
target_link_libraries(plain_models PRIVATE stretto_cli)

foreach(program stretto getting_started plain_models)
  set_target_properties(${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH_USE_LINK_PATH ON)
  stretto_configure(${program})
endforeach()
if(STRETTO_INSTALL)
  install(TARGETS stretto)
endif()
