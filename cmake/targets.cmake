# Warnings and sanitizers for one of our own targets. None of it reaches a consumer's flags.
function(stretto_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  set(flags -Wall -Wextra $<$<BOOL:${STRETTO_WERROR}>:-Werror> -fno-math-errno
    -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${STRETTO_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 24)
  # g++ takes a file in a batch for a header.
  if(STRETTO_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND flags -Wno-subobject-linkage)
  endif()
  # A host project without a build type would otherwise train a hundred times slower.
  if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    list(APPEND flags $<$<CONFIG:>:-O2>)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  if(STRETTO_SANITIZE)
    set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # With sanitizers, g++ gives this warning falsely, and within its own library.
    list(APPEND flags $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
    # Checking each use of a pointer doubles g++'s time, for little that ASan misses. The fuzzer,
    # which clang builds, keeps those checks.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
      list(APPEND flags -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:_GLIBCXX_ASSERTIONS>)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
endfunction()

# Lets a target include the internal headers of a module, and of the modules which that one uses.
function(stretto_use_internals target module)
  target_link_libraries(${target} PRIVATE stretto_${module}_internal)
endfunction()

# Within a host project, only what that links is built.
function(stretto_build_on_demand target)
  if(NOT STRETTO_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# stretto_module(NAME USES modules... LINKS private libraries... SOURCES files under src/...)
#
# A module sees the headers of the modules that it uses, and no others. Those in include/ are
# installed. Those in internal/ are for other modules alone, through the target stretto_NAME_internal.
function(stretto_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS;SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND src/)
  list(TRANSFORM arg_USES PREPEND stretto_)
  set(target stretto_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  # Public headers make their own declarations visible.
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE src PUBLIC include)
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  add_library(${target}_internal INTERFACE)
  target_include_directories(${target}_internal INTERFACE internal)
  list(TRANSFORM arg_USES APPEND _internal)
  target_link_libraries(${target}_internal INTERFACE ${arg_USES} fmt::fmt)
  stretto_use_internals(${target} ${name})
  stretto_configure(${target})
  stretto_build_on_demand(${target})
  if(STRETTO_INSTALL AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()
