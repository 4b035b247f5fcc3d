stretto_module(workshop
  USES autograd
  LINKS ${CMAKE_DL_LIBS}
  SOURCES
    check.cpp comparison.cpp evaluation.cpp gradient_check.cpp op_case.cpp plugin.cpp plugin_file.cpp)

# They only list calls, so speed would buy nothing but compile time.
set(cases
  algebra.cpp elementwise.cpp images.cpp layers.cpp losses.cpp rearranging.cpp sequences.cpp
  structural.cpp subscripts.cpp)
list(TRANSFORM cases PREPEND src/cases/)
target_sources(stretto_workshop PRIVATE ${cases})
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS -O0)
