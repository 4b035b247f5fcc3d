stretto_module(autograd
  USES core runtime
  SOURCES
    autocast.cpp narrow_weights.cpp operation.cpp
    chain/chain.cpp chain/launches.cpp chain/operation.cpp chain/passes.cpp
    chain/stagewise.cpp chain/sync_batch_norm.cpp
    ops/arithmetic.cpp ops/attention.cpp ops/common.cpp ops/conversion.cpp ops/convolution.cpp
    ops/dropout.cpp ops/elementwise.cpp ops/group_norm.cpp ops/in_place.cpp ops/indexing.cpp
    ops/layer_norm.cpp ops/losses.cpp ops/matmul.cpp ops/operands.cpp ops/ordering.cpp
    ops/reduction.cpp ops/shaping.cpp ops/spatial.cpp
    tape/backward.cpp tape/checkpointing.cpp tape/hooks.cpp tape/leaf.cpp tape/leaf_tracker.cpp
    tape/leaf_writer.cpp tape/node.cpp tape/recording.cpp)
