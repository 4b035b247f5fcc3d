# Debian's own package file for oneDNN insists on OpenCL's headers, which we have no use for.
find_path(STRETTO_ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
find_library(STRETTO_ONEDNN_LIBRARY dnnl)
if(STRETTO_ONEDNN_INCLUDE_DIR AND STRETTO_ONEDNN_LIBRARY AND NOT TARGET stretto_deps::onednn)
  add_library(stretto_deps::onednn UNKNOWN IMPORTED)
  set_target_properties(stretto_deps::onednn PROPERTIES
    IMPORTED_LOCATION "${STRETTO_ONEDNN_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${STRETTO_ONEDNN_INCLUDE_DIR}")
endif()
