function(stretto_app target source)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE stretto_recipes)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH_USE_LINK_PATH ON)
  stretto_configure(${target})
endfunction()

stretto_app(stretto stretto/main.cpp)
stretto_app(getting_started examples/getting_started.cpp)
install(TARGETS stretto)
