stretto_module(program
  USES autograd
  SOURCES
    batching.cpp printing.cpp program.cpp recording.cpp)
