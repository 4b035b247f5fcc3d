# The CUDA back end's tests: on a real card, in the emulator, and against cuDNN without a card.

add_library(stretto_cuda_internals INTERFACE)
target_include_directories(stretto_cuda_internals INTERFACE
  ${PROJECT_SOURCE_DIR}/cuda/src ${PROJECT_SOURCE_DIR}/cuda/include
  ${PROJECT_SOURCE_DIR}/core/include)
target_include_directories(stretto_cuda_internals SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${STRETTO_CUDNN_INCLUDE_DIR})

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*_test.cpp)
add_library(stretto_gpu_cases OBJECT ${gpu_sources})
stretto_test_target(stretto_gpu_cases)
target_link_libraries(stretto_gpu_cases PRIVATE stretto_cuda_internals)
target_include_directories(stretto_gpu_cases SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} ${STRETTO_DLPACK_INCLUDE_DIR})

set_property(SOURCE gpu/ranks_test.cpp PROPERTY COMPILE_DEFINITIONS
  STRETTO_HAS_NCCL=$<BOOL:${STRETTO_NCCL_INCLUDE_DIR}>)

add_executable(stretto_gpu_tests gpu/main.cpp)
stretto_link_as_host(stretto_gpu_tests)
target_link_libraries(stretto_gpu_tests PRIVATE stretto_gpu_cases stretto_third_party ${helpers})
stretto_test_target(stretto_gpu_tests)
add_test(NAME gpu COMMAND stretto_gpu_tests)
set_tests_properties(gpu PROPERTIES LABELS gpu)
stretto_may_skip(gpu NEEDS_GPU)

# cuDNN looks up many of the driver's functions. All but the stand-in's own say that they are stubs.
find_file(STRETTO_DRIVER_HEADER cuda.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
file(READ ${STRETTO_DRIVER_HEADER} declarations)
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]+" stubs "${declarations}")
list(REMOVE_DUPLICATES stubs)
list(JOIN stubs ")\nSTUB(" stubs)
file(CONFIGURE OUTPUT driver_stubs.cpp CONTENT [=[
#define STUB(name) extern "C" [[gnu::weak, gnu::visibility("default")]] int name() { return 34; }
STUB(@stubs@)
]=])
add_library(stretto_driver_stand_in SHARED
  cudnn/driver_stand_in.cpp ${CMAKE_CURRENT_BINARY_DIR}/driver_stubs.cpp)
set_target_properties(stretto_driver_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
stretto_configure(stretto_driver_stand_in)
set_target_properties(stretto_driver_stand_in PROPERTIES UNITY_BUILD OFF)

add_executable(stretto_cudnn_tests
  cudnn/main.cpp cudnn/attention_plans_test.cpp cudnn/convolution_plans_test.cpp cudnn/counts_test.cpp)
add_dependencies(stretto_cudnn_tests stretto_driver_stand_in)
target_link_libraries(stretto_cudnn_tests PRIVATE stretto_cuda_internals)
stretto_test_target(stretto_cudnn_tests)
target_include_directories(stretto_cudnn_tests PRIVATE ../apps/cli/src)
stretto_test(step_counts stretto_cudnn_tests cudnn/counts_*)
foreach(work attention convolution)
  stretto_test(${work}_plans stretto_cudnn_tests cudnn/${work}_*)
  set_tests_properties(${work}_plans PROPERTIES LABELS cudnn-plans ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/driver)
endforeach()

add_executable(stretto_list_launches cudnn/list_launches.cpp)
stretto_test_target(stretto_list_launches)
target_include_directories(stretto_list_launches PRIVATE ../apps/cli/src)

if(NOT STRETTO_HAS_EMULATOR)
  add_test(NAME emulator COMMAND sh -c "echo 'skipped: it needs libboost-context-dev'; exit 77")
  set_tests_properties(emulator PROPERTIES LABELS cuda-emulator)
  stretto_may_skip(emulator)
  return()
endif()

file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*_test.cpp)
if(NOT STRETTO_NCCL_INCLUDE_DIR)
  list(FILTER emulator_sources EXCLUDE REGEX nccl_test)  # gpu/ranks_test.cpp says so.
endif()
add_executable(stretto_emulator_tests
  emulator/main.cpp ${emulator_sources} $<TARGET_OBJECTS:stretto_emulator>)
target_link_libraries(stretto_emulator_tests PRIVATE stretto_emulator stretto_gpu_cases ${helpers})
stretto_test_target(stretto_emulator_tests)
target_include_directories(stretto_emulator_tests PRIVATE ../apps/cli/src)

function(stretto_emulator_test name files order)
  stretto_test(${name} stretto_emulator_tests ${files} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS cuda-emulator)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT STRETTO_THREAD_ORDER=${order})
endfunction()

foreach(order ascending reversed random)
  stretto_emulator_test(emulated_ops_${order} gpu/ops_*,*tests/gpu/kernels_* ${order})
endforeach()
stretto_emulator_test(emulated_training gpu/r*,*tests/gpu/training_*,*tests/gpu/embedding_*,*tests/gpu/halting_* random)
stretto_emulator_test(emulated_methods gpu/methods_* random)
stretto_emulator_test(emulator emulator/* random)
stretto_emulator_test(emulated_huge_tensors gpu/* random SUITE huge)
stretto_may_skip(emulated_huge_tensors NEEDS_GPU)
