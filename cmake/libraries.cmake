# libstretto.a and libstretto.so, from the modules' objects, and the names that programs link.

set(objects "")
set(include_dirs "")
foreach(module ${STRETTO_MODULES} ${STRETTO_BACK_ENDS})
  list(APPEND objects $<TARGET_OBJECTS:stretto_${module}>)
  get_target_property(folder stretto_${module} SOURCE_DIR)
  if(EXISTS ${folder}/include)
    list(APPEND include_dirs ${folder}/include)
  endif()
endforeach()

add_library(stretto_headers INTERFACE)
target_include_directories(stretto_headers INTERFACE ${include_dirs})

add_library(stretto_third_party INTERFACE)
target_link_libraries(stretto_third_party INTERFACE
  ${STRETTO_LIBRARIES} ${OpenMP_CXX_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS}
  $<$<BOOL:${STRETTO_HAS_CUDA}>:CUDA::cudart_static>)

add_library(stretto_archive STATIC ${objects})
add_library(stretto_shared SHARED ${objects})
foreach(library stretto_archive stretto_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME stretto LINKER_LANGUAGE CXX)
  stretto_configure(${library})
  stretto_build_on_demand(${library})
endforeach()
# Programs keep compiling from release to release, but binaries are promised nothing.
set_target_properties(stretto_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(stretto_shared PUBLIC stretto_headers PRIVATE stretto_third_party)
target_link_options(stretto_shared PRIVATE
  "-Wl,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")

# The C interface is whole in itself, so that its name can stay while libstretto.so's changes.
add_library(stretto_c SHARED $<TARGET_OBJECTS:stretto_capi>)
target_include_directories(stretto_c INTERFACE ${PROJECT_SOURCE_DIR}/capi/include)
target_link_libraries(stretto_c PRIVATE stretto_archive stretto_third_party)
set(exports ${PROJECT_SOURCE_DIR}/capi/exports.map)
target_link_options(stretto_c PRIVATE "LINKER:--version-script=${exports},--gc-sections,--no-undefined"
  $<TARGET_PROPERTY:stretto_archive,INTERFACE_LINK_OPTIONS>)
set_target_properties(stretto_c PROPERTIES LINKER_LANGUAGE CXX VERSION 1.${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${exports} INSTALL_RPATH_USE_LINK_PATH ON)
stretto_build_on_demand(stretto_c)
add_library(stretto::c ALIAS stretto_c)

# stretto::NAME leads to a module. Two names are not a module's own: everything, and the workshop.
set(STRETTO_TARGETS stretto kernels ${STRETTO_MODULES})
set(modules cli workshop ${STRETTO_MODULES})
foreach(name module IN ZIP_LISTS STRETTO_TARGETS modules)
  if(BUILD_SHARED_LIBS)
    set(module shared)
  endif()
  add_library(stretto::${name} ALIAS stretto_${module})
endforeach()

# Notes a library as "name|file|directory", by which stretto-functions.cmake finds it again, on
# another machine too. A shared one goes by its soname, which needs no development package.
function(stretto_note_library list path)
  cmake_path(GET path FILENAME file)
  cmake_path(GET path PARENT_PATH directory)
  string(REGEX REPLACE "^lib|\\.(a|so[.0-9]*)$" "" name ${file})
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${path} OUTPUT_VARIABLE header ERROR_QUIET)
  if(header MATCHES "SONAME +([^\n]+)")
    set(file ${CMAKE_MATCH_1})
  endif()
  set_property(GLOBAL APPEND PROPERTY ${list} "${name}|${file}|${directory}")
endfunction()

foreach(library ${STRETTO_LIBRARIES})
  get_target_property(is_imported ${library} IMPORTED)
  if(is_imported)
    get_target_property(path ${library} LOCATION)
    stretto_note_library(STRETTO_NEEDS ${path})
  else()
    set_property(GLOBAL APPEND PROPERTY STRETTO_NEEDS ${library})  # A host project builds it.
  endif()
endforeach()
foreach(path ${OpenMP_CXX_LIBRARIES})
  if(NOT path MATCHES "pthread")
    stretto_note_library(STRETTO_NEEDS ${path})
  endif()
endforeach()
if(STRETTO_HAS_CUDA)
  get_target_property(STRETTO_CUDA_RUNTIME CUDA::cudart_static LOCATION)
  set_property(GLOBAL PROPERTY STRETTO_CUDA_RUNTIME ${STRETTO_CUDA_RUNTIME})
endif()
if(STRETTO_HAS_CURL)
  stretto_note_library(STRETTO_NETWORK_NEEDS ${STRETTO_CURL_LIBRARY_DIR}/libcurl.so)
endif()
if(STRETTO_HAS_EMULATOR)
  get_target_property(path Boost::context LOCATION)
  stretto_note_library(STRETTO_EMULATOR_NEEDS ${path})
  set_property(GLOBAL PROPERTY STRETTO_CUDA_INCLUDE_DIRS ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(stretto_headers INTERFACE ${PROJECT_SOURCE_DIR}/cuda/emulator/include)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/stretto-functions.cmake)
stretto_describe_headers(stretto_headers)
stretto_describe_headers(stretto_workshop)
if(STRETTO_HAS_CUDA)
  target_include_directories(stretto_workshop INTERFACE ${PROJECT_SOURCE_DIR}/cuda/include)
endif()
