include(CMakePackageConfigHelpers)

add_library(stretto_all INTERFACE)
add_library(stretto::stretto ALIAS stretto_all)
set_target_properties(stretto_all PROPERTIES EXPORT_NAME stretto)
target_link_libraries(stretto_all INTERFACE stretto_recipes)
install(TARGETS stretto_all EXPORT stretto)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stretto)
install(EXPORT stretto NAMESPACE stretto:: FILE stretto-targets.cmake DESTINATION ${package_dir})
configure_package_config_file(cmake/stretto-config.cmake.in stretto-config.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(stretto-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/onednn.cmake ${PROJECT_BINARY_DIR}/stretto-config.cmake
  ${PROJECT_BINARY_DIR}/stretto-config-version.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
