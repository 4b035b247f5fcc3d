stretto_module(program
  USES autograd
  SOURCES
    batching.cpp compile.cpp fused_gradient.cpp fused_operation.cpp fused_steps.cpp fusion.cpp
    fusion_group.cpp printing.cpp program.cpp trace.cpp)
