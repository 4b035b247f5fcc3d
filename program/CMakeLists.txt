stretto_module(program
  USES autograd
  SOURCES
    batching.cpp compile.cpp fused_gradient.cpp fused_operation.cpp fused_steps.cpp fusion.cpp
    fusion_group.cpp memory_plan.cpp plans.cpp printing.cpp program.cpp trace.cpp
    onnx/array_forms.cpp onnx/call.cpp onnx/elementwise_forms.cpp onnx/export.cpp onnx/graph.cpp
    onnx/layer_forms.cpp onnx/model_file.cpp onnx/probes.cpp onnx/sizes.cpp)
target_include_directories(stretto_program SYSTEM PRIVATE ${STRETTO_PROTOZERO_INCLUDE_DIR})
