find_package(doctest 2.4 REQUIRED)

function(stretto_test_target target)
  target_include_directories(${target} PRIVATE . ..)
  target_link_libraries(${target} PRIVATE
    stretto_cli stretto_cpu stretto_cpu_internal doctest::doctest nlohmann_json::nlohmann_json)
  target_compile_definitions(${target} PRIVATE
    DOCTEST_CONFIG_SUPER_FAST_ASSERTS STRETTO_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  stretto_use_internals(${target} cli)
  stretto_configure(${target})
  # Tests spend their time in the library, so optimizing them would only slow the build.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# Tells the oracle script what the cases are.
add_executable(stretto_list_op_cases oracles/list_op_cases.cpp)
stretto_test_target(stretto_list_op_cases)
add_executable(stretto_onnx_cases EXCLUDE_FROM_ALL onnx/write_cases.cpp)
stretto_test_target(stretto_onnx_cases)
add_executable(stretto_language_probe EXCLUDE_FROM_ALL oracles/language_probe.cpp)
stretto_test_target(stretto_language_probe)
target_include_directories(stretto_language_probe PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

add_library(stretto_test_helpers OBJECT
  testing/files.cpp testing/golden.cpp testing/language.cpp testing/methods.cpp testing/numbers.cpp
  testing/on_any_device.cpp testing/random_programs.cpp testing/ranks.cpp)
stretto_test_target(stretto_test_helpers)
set(helpers stretto_test_helpers)

# A test that exits with 77 has skipped something, for want of a server, a download or a GPU.
function(stretto_may_skip name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NEEDS_GPU" "" "")
  if(arg_NEEDS_GPU OR NOT STRETTO_FAIL_ON_SKIP)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

# stretto_test(NAME PROGRAM FILES [SUITE name]) runs the cases whose files match a pattern under
# tests/. The suites often skip, so each is a test of its own and hides no other's result.
function(stretto_test name program files)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "SUITE" "")
  set(suites --test-suite-exclude=published,huge)
  if(arg_SUITE)
    set(suites --test-suite=${arg_SUITE})
  endif()
  add_test(NAME ${name} COMMAND ${program} --source-file=*tests/${files} ${suites})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  stretto_may_skip(${name})
endfunction()

function(stretto_skipped_gpu_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${reason}'; exit 77")
  stretto_may_skip(${name} NEEDS_GPU)
endfunction()

set(modules
  stores core cpu autograd program workshop nn optim data streaming tasks trainer algorithms recipes
  embedding capi ranks text fuzz)
list(TRANSFORM modules APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
file(GLOB test_sources CONFIGURE_DEPENDS ${patterns})
add_executable(stretto_tests
  main.cpp fuzz/targets.cpp testing/archives.cpp testing/http_server.cpp testing/servers.cpp
  ${test_sources})
target_link_libraries(stretto_tests PRIVATE
  ${helpers} stretto_capi JPEG::JPEG LibArchive::LibArchive ZLIB::ZLIB)
target_include_directories(stretto_tests PRIVATE
  ../algorithms/src ../apps/cli/src ../cpu/src ../data/src ../io/src ../trainer/src)
# For these files alone, so that ccache can share the others between builds.
set_property(
  SOURCE cpu/kernel_choice_test.cpp
    data/download_test.cpp
    testing/http_server.cpp
    trainer/remote_loggers_test.cpp
  PROPERTY COMPILE_DEFINITIONS
  STRETTO_HAS_CURL=$<BOOL:${STRETTO_HAS_CURL}> STRETTO_HAS_ONEDNN=$<BOOL:${STRETTO_HAS_ONEDNN}>)
set_property(SOURCE ranks/launcher_test.cpp PROPERTY COMPILE_DEFINITIONS
  STRETTO_HAS_MPI=$<BOOL:${STRETTO_HAS_MPI}> STRETTO_HAS_GLOO=$<BOOL:${STRETTO_HAS_GLOO}>)
stretto_test_target(stretto_tests)
target_include_directories(stretto_tests SYSTEM PRIVATE ${STRETTO_DLPACK_INCLUDE_DIR})

# The operations alone, for a processor that is only emulated.
add_executable(stretto_op_tests EXCLUDE_FROM_ALL main.cpp autograd/ops_test.cpp
  autograd/unusual_inputs_test.cpp cpu/packed_test.cpp cpu/vector_kernels_test.cpp)
target_link_libraries(stretto_op_tests PRIVATE ${helpers})
target_include_directories(stretto_op_tests PRIVATE ../cpu/src)
stretto_test_target(stretto_op_tests)

stretto_add_plugin(stretto_test_plugin workshop/sample_plugin.cpp)
stretto_configure(stretto_test_plugin)
add_dependencies(stretto_tests stretto_test_plugin)
target_link_options(stretto_tests PRIVATE "LINKER:--export-dynamic-symbol=_Z*7stretto*")
if(STRETTO_BUILD_APPS)
  add_dependencies(stretto_tests stretto)
endif()

foreach(name actor_critic dcgan lstm sensor_classifier two_towers)
  add_executable(example_${name} ../apps/examples/${name}.cpp)
  target_link_libraries(example_${name} PRIVATE stretto_shared)
  target_compile_options(example_${name} PRIVATE -O0)
  stretto_configure(example_${name})
  add_dependencies(stretto_tests example_${name})
endforeach()

if(STRETTO_HAS_MPI)
  add_executable(stretto_mpi_host ranks/mpi_host.cpp)
  target_link_libraries(stretto_mpi_host PRIVATE stretto_shared ${STRETTO_MPI_LIBRARY})
  target_include_directories(stretto_mpi_host SYSTEM PRIVATE ${STRETTO_MPI_INCLUDE_DIR})
  target_compile_definitions(stretto_mpi_host PRIVATE OMPI_SKIP_MPICXX)
  stretto_configure(stretto_mpi_host)
  add_dependencies(stretto_tests stretto_mpi_host)
endif()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(stretto_fuzz fuzz/main.cpp fuzz/targets.cpp testing/files.cpp)
  target_include_directories(stretto_fuzz PRIVATE ../data/src ../trainer/src)
  target_link_options(stretto_fuzz PRIVATE -fsanitize=fuzzer)
  stretto_test_target(stretto_fuzz)
endif()

foreach(module ${modules})
  stretto_test(${module} stretto_tests ${module}/*)
endforeach()
stretto_test(published_weights stretto_tests * SUITE published)

# Ranks wait for each other by yielding, which beside a busy process costs a time slice each time.
set_tests_properties(ranks PROPERTIES RUN_SERIAL ON)

add_test(NAME docs COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/check
  $<TARGET_FILE:stretto_shared> ${CMAKE_CXX_COMPILER} "-I$<JOIN:$<TARGET_PROPERTY:stretto_headers,INTERFACE_INCLUDE_DIRECTORIES>,;-I>")
add_test(NAME gpu_check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle/check)

if(STRETTO_HAS_CUDA)
  include(cuda.cmake)
else()
  stretto_skipped_gpu_test(cuda "this build has no CUDA back end")
endif()

if(STRETTO_BUILD_APPS AND STRETTO_INSTALL)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check prefix ${PROJECT_BINARY_DIR})
  set_tests_properties(package PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
  stretto_may_skip(package)
endif()
