include(CMakePackageConfigHelpers)

install(TARGETS stretto_archive stretto_shared stretto_c)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC PATTERN Doxyfile EXCLUDE)
install(DIRECTORY apps/examples apps/benchmarks DESTINATION ${CMAKE_INSTALL_DOCDIR}/apps
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY build/api-reference/html/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/api OPTIONAL)
if(STRETTO_HAS_CUDA)
  # So that linking statically needs no CUDA toolkit.
  file(REAL_PATH ${STRETTO_CUDA_RUNTIME} cuda_runtime)
  install(FILES ${cuda_runtime} DESTINATION ${CMAKE_INSTALL_LIBDIR}/stretto RENAME libcudart_static.a)
endif()

# For find_package.
foreach(list STRETTO_NEEDS STRETTO_NETWORK_NEEDS STRETTO_EMULATOR_NEEDS)
  get_property(${list} GLOBAL PROPERTY ${list})
endforeach()
get_property(STRETTO_LINK_OPTIONS TARGET stretto_archive PROPERTY INTERFACE_LINK_OPTIONS)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stretto)
configure_package_config_file(cmake/stretto-config.cmake.in stretto-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(stretto-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/stretto-functions.cmake cmake/stretto-gather.cmake
  ${PROJECT_BINARY_DIR}/stretto-config.cmake ${PROJECT_BINARY_DIR}/stretto-config-version.cmake
  DESTINATION ${package_dir})

# For pkg-config, whose --static would still find the shared library first.
function(stretto_install_pc pc_name)
  set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pc_prefix ${pc_dir} ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH pc_includedir ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(flags ${ARGN} ${STRETTO_LINK_OPTIONS} -pthread)
  list(REMOVE_DUPLICATES flags)
  list(JOIN flags " " pc_libs)
  configure_file(cmake/stretto.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

stretto_install_pc(stretto [[-L${libdir}]] -lstretto)
stretto_install_pc(stretto-c [[-L${libdir}]] -lstretto_c)
list(TRANSFORM STRETTO_NEEDS REPLACE "^.*\\|(.*)\\|(.*)$" [[-L\2;-l:\1]] OUTPUT_VARIABLE needs)
if(STRETTO_HAS_CUDA)
  list(APPEND needs [[${libdir}/stretto/libcudart_static.a]])
endif()
stretto_install_pc(stretto-static [[${libdir}/libstretto.a]] ${needs} -ldl -lrt)

# For cpack.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_VENDOR "The Stretto developers")
set(CPACK_PACKAGE_CONTACT "The Stretto developers")
set(CPACK_PACKAGE_FILE_NAME stretto-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION
  "The stretto program, and the libraries and headers for training neural networks from C++.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++ (>= 4:12), cmake (>= 3.25), pkgconf, libboost-context-dev, openmpi-bin")
# For a small standalone folder.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
  "libacl1-dev, libarchive-dev, libbz2-dev, liblz4-dev, liblzma-dev, libzstd-dev, nettle-dev")
# These are loaded at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libtiff6, libwebpdemux2")
if(STRETTO_HAS_CURL)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libcurl4 (>= 7.85)")
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()
