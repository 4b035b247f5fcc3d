# A script that fills a standalone FOLDER: PROGRAM, and in lib/ all that it and the LOADED libraries
# need but the C library, which belongs with the host's loader, and the GPU's driver.
cmake_minimum_required(VERSION 3.25)

string(REPLACE "|" ";" loaded "${LOADED}")
foreach(library IN LISTS loaded)
  if(NOT EXISTS "${library}")
    message(FATAL_ERROR "${library}, which the folder is to hold, does not exist")
  endif()
endforeach()
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${PROGRAM}" MODULES ${loaded}
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(anl|c|cuda|dl|m|mvec|pthread|resolv|rt|util)\\.so"
  RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX twice)
# With a merged /usr, one file has two paths.
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 first)
  list(APPEND needed "${first}")
endforeach()

file(MAKE_DIRECTORY "${FOLDER}/lib")
foreach(library IN LISTS needed loaded)
  cmake_path(GET library FILENAME name)
  # The name by which it will be asked for.
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${library}" OUTPUT_VARIABLE header)
  if(library IN_LIST loaded AND header MATCHES "SONAME +([^\n]+)")
    set(name "${CMAKE_MATCH_1}")
  endif()
  file(COPY_FILE "${library}" "${FOLDER}/lib/${name}" ONLY_IF_DIFFERENT)
endforeach()
cmake_path(GET PROGRAM FILENAME name)
execute_process(COMMAND "${CMAKE_STRIP}" -o "${FOLDER}/${name}" "${PROGRAM}"
  COMMAND_ERROR_IS_FATAL ANY)
