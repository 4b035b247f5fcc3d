stretto_module(autograd
  USES core runtime
  SOURCES
    autocast.cpp narrow_weights.cpp operation.cpp
    chain/chain.cpp chain/launches.cpp chain/operation.cpp chain/packed.cpp chain/passes.cpp
    chain/stagewise.cpp chain/sync_batch_norm.cpp
    ops/activations.cpp ops/arithmetic.cpp ops/attention.cpp ops/brackets.cpp ops/common.cpp
    ops/conversion.cpp ops/convolution.cpp ops/ctc.cpp ops/distances.cpp ops/distributions.cpp
    ops/dropout.cpp ops/einsum.cpp ops/elementwise.cpp ops/grid_sampling.cpp ops/group_norm.cpp
    ops/in_place.cpp ops/indexing.cpp ops/layer_norm.cpp ops/losses.cpp ops/masks.cpp ops/matmul.cpp
    ops/frozen_linear.cpp ops/linear_cross_entropy.cpp
    ops/methods.cpp ops/operands.cpp ops/ordering.cpp ops/other_convolutions.cpp ops/pooling_1d.cpp
    ops/ranges.cpp ops/rearranging.cpp ops/reduction.cpp ops/scans.cpp ops/searching.cpp
    ops/shaping.cpp ops/spatial.cpp ops/splitting.cpp ops/subscript.cpp
    tape/backward.cpp tape/checkpointing.cpp tape/hooks.cpp tape/leaf.cpp tape/leaf_tracker.cpp
    tape/leaf_writer.cpp tape/node.cpp tape/recording.cpp)
