stretto_module(autograd
  USES core runtime
  SOURCES
    arithmetic.cpp autocast.cpp chain.cpp norm_launches.cpp recorded_chain.cpp checks.cpp conversion.cpp convolution.cpp functions.cpp
    group_norm.cpp in_place.cpp indexing.cpp losses.cpp matmul.cpp ordering.cpp reduction.cpp shaping.cpp
    spatial.cpp sync_batch_norm.cpp tape.cpp)
