# The functions that users call, and what they share with the package file. They rely on the targets
# stretto_headers, stretto_archive and stretto_emulator, and on the global STRETTO_ properties, which
# both the build and the installed package define.

# stretto_add_standalone(NAME SOURCES... [NETWORK] [LIBRARIES files...])
#
# A program, and the folder standalone/NAME beside it, which runs wherever it is copied and asks only
# glibc of the host. NETWORK adds libcurl to the folder, and LIBRARIES others that are loaded at run
# time, such as cuDNN.
function(stretto_add_standalone name)
  cmake_parse_arguments(PARSE_ARGV 1 arg NETWORK "" LIBRARIES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  stretto_find_needs(libraries STRETTO_NEEDS PREFER_STATIC)
  get_property(cuda_runtime GLOBAL PROPERTY STRETTO_CUDA_RUNTIME)
  stretto_link_as_host(${name})
  target_link_libraries(${name} PRIVATE ${libraries} ${cuda_runtime} ${CMAKE_DL_LIBS} rt pthread)
  # Unlike a RUNPATH, the older RPATH also serves the libraries' own needs.
  set_target_properties(${name} PROPERTIES BUILD_RPATH "$ORIGIN/lib" INSTALL_RPATH "$ORIGIN/lib")
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags LINKER:--as-needed)

  if(arg_NETWORK)
    stretto_find_needs(network STRETTO_NETWORK_NEEDS)
    if(NOT network)
      message(FATAL_ERROR "${name} asks for NETWORK, but this Stretto was built without libcurl")
    endif()
    list(APPEND arg_LIBRARIES ${network})
  endif()
  set(loaded "")
  foreach(library IN LISTS arg_LIBRARIES)
    cmake_path(ABSOLUTE_PATH library)
    list(APPEND loaded "${library}")
  endforeach()
  list(JOIN loaded "|" loaded)
  add_custom_command(TARGET ${name} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${name}> -DLOADED=${loaded}
      -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/standalone/${name}
      -DCMAKE_OBJDUMP=${CMAKE_OBJDUMP} -DCMAKE_STRIP=${CMAKE_STRIP}
      -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stretto-gather.cmake)
endfunction()

# stretto_add_plugin(NAME SOURCES...)
#
# NAME.so, for --plugin. It finds Stretto's functions in the program that loads it.
function(stretto_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE stretto_headers)
  # It is there to be timed, so it is optimized even in a project without a build type.
  target_compile_options(${name} PRIVATE $<$<CONFIG:>:-O3>)
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden)
  # nvcc's default is an old GPU, and code for that would be compared with code for the right one.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "^[5-7][0-9]$")
    set_property(TARGET ${name} APPEND PROPERTY CUDA_ARCHITECTURES 80-real 90)
  endif()
endfunction()

# stretto_add_emulated(NAME SOURCES...)
#
# A program whose GPUs are the emulator's. The C++ compiler compiles its .cu files.
function(stretto_add_emulated name)
  if(NOT TARGET stretto_emulator)
    message(FATAL_ERROR "${name} needs the emulator, but this Stretto was built without CUDA or "
      "without libboost-context-dev")
  endif()
  get_property(hints GLOBAL PROPERTY STRETTO_CUDA_INCLUDE_DIRS)
  find_path(STRETTO_CUDA_HEADERS cuda_runtime.h
    HINTS ${CUDAToolkit_ROOT} ${hints} PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(NOT STRETTO_CUDA_HEADERS)
    message(FATAL_ERROR "${name} needs CUDA's headers, though no compiler, driver or GPU; set "
      "STRETTO_CUDA_HEADERS to the directory of cuda_runtime.h")
  endif()

  add_executable(${name})
  foreach(source IN LISTS ARGN)
    if(source MATCHES "\\.cu$")
      # Through another file, so that nvcc can compile the same source for another target.
      cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE original)
      string(MAKE_C_IDENTIFIER "${source}" stem)
      set(source ${CMAKE_CURRENT_BINARY_DIR}/emulated/${stem}.cpp)
      file(CONFIGURE OUTPUT ${source} CONTENT "#include \"@original@\"\n" @ONLY)
    endif()
    target_sources(${name} PRIVATE ${source})
  endforeach()
  target_include_directories(${name} SYSTEM PRIVATE ${STRETTO_CUDA_HEADERS})
  target_compile_options(${name} PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
  stretto_find_needs(libraries STRETTO_NEEDS)
  stretto_find_needs(fibers STRETTO_EMULATOR_NEEDS)
  stretto_link_whole(${name} stretto_emulator)
  target_link_libraries(${name} PRIVATE
    stretto_headers stretto_archive ${libraries} ${fibers} ${CMAKE_DL_LIBS} pthread)
endfunction()

# The rest are not for users.

function(stretto_describe_headers target)
  set(nvcc_flags -std=c++20 --expt-relaxed-constexpr)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_20)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
    "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${nvcc_flags}>")
endfunction()

function(stretto_link_whole program archive)
  target_link_libraries(${program} PRIVATE
    -Wl,--whole-archive $<TARGET_FILE:${archive}> -Wl,--no-whole-archive)
  add_dependencies(${program} ${archive})
endfunction()

# Gives a program all of Stretto's public interface, for plug-ins to call.
function(stretto_link_as_host program)
  target_link_libraries(${program} PRIVATE stretto_headers)
  stretto_link_whole(${program} stretto_archive)
  target_link_options(${program} PRIVATE "LINKER:--export-dynamic-symbol=_Z*7stretto*"
    $<TARGET_PROPERTY:stretto_archive,INTERFACE_LINK_OPTIONS>)
endfunction()

# Sets `result` to the files of the libraries in the global property `list`.
function(stretto_find_needs result list)
  cmake_parse_arguments(PARSE_ARGV 2 arg PREFER_STATIC "" "")
  get_property(needs GLOBAL PROPERTY ${list})
  set(files "")
  foreach(need IN LISTS needs)
    if(TARGET "${need}")
      list(APPEND files ${need})
      continue()
    endif()
    string(REPLACE "|" ";" fields "${need}")
    list(POP_FRONT fields name file directory)
    unset(stretto_found)
    find_library(stretto_found NAMES ${file} ${name} HINTS ${directory} NO_CACHE)
    if(NOT stretto_found)
      message(FATAL_ERROR "Linking Stretto statically needs ${file}, which was not found")
    endif()
    # An archive beside it is of the same version. A process must have only one OpenMP.
    cmake_path(REPLACE_FILENAME stretto_found lib${name}.a OUTPUT_VARIABLE archive)
    if(arg_PREFER_STATIC AND EXISTS ${archive} AND NOT name MATCHES "omp")
      if(name MATCHES "^archive$")
        stretto_try_static_libarchive(stretto_found ${archive})
      else()
        set(stretto_found ${archive})
      endif()
    endif()
    list(APPEND files ${stretto_found})
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Sets `result` to the static libarchive and what Stretto's use of it needs, if those link. The shared
# one brings libxml2 and 30 MB of ICU.
function(stretto_try_static_libarchive result archive)
  set(files ${archive})
  foreach(name bz2 lzma zstd lz4 nettle acl z)
    unset(stretto_found)
    find_library(stretto_found NAMES lib${name}.a ${name} lib${name}.so.1 NO_CACHE)
    if(stretto_found)
      list(APPEND files ${stretto_found})
    endif()
  endforeach()
  set(functions read_support_format_zip read_support_format_tar read_support_filter_zstd
    write_add_filter_bzip2 write_add_filter_xz write_set_format_raw)
  list(TRANSFORM functions PREPEND -Wl,--require-defined=archive_)
  try_compile(links SOURCE_FROM_CONTENT probe.cpp "int main() {}"
    LINK_OPTIONS ${functions} LINK_LIBRARIES ${files} NO_CACHE)
  if(links)
    set(${result} ${files} PARENT_SCOPE)
  else()
    message(STATUS "libarchive stays shared, which adds ICU to a standalone folder, for want of "
      "libacl1-dev, libbz2-dev, liblz4-dev, liblzma-dev, libzstd-dev or nettle-dev")
  endif()
endfunction()
