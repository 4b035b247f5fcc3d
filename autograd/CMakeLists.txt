stretto_module(autograd
  USES core runtime
  SOURCES
    arithmetic.cpp attention.cpp autocast.cpp chain.cpp checks.cpp conversion.cpp convolution.cpp
    functions.cpp group_norm.cpp in_place.cpp indexing.cpp layer_norm.cpp losses.cpp matmul.cpp
    norm_launches.cpp ordering.cpp recorded_chain.cpp reduction.cpp shaping.cpp spatial.cpp
    sync_batch_norm.cpp tape.cpp)
