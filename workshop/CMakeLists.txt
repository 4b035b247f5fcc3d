stretto_module(workshop
  USES autograd
  LINKS ${CMAKE_DL_LIBS}
  SOURCES
    check.cpp comparison.cpp evaluation.cpp gradient_check.cpp op_case.cpp plugin.cpp plugin_file.cpp
    cases/elementwise.cpp cases/images.cpp cases/sequences.cpp cases/structural.cpp)
# They only list calls, so speed would buy nothing but bytes and compile time.
set_source_files_properties(src/cases/elementwise.cpp src/cases/images.cpp src/cases/sequences.cpp
  src/cases/structural.cpp PROPERTIES COMPILE_OPTIONS -O1)
