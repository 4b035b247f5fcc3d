#pragma once

#include "stretto/core/communicator.h"
#include "stretto/core/options.h"
#include "stretto/nn/module.h"

// Only the first rank reads files, and it sends one tensor at a time. Every rank must make each
// call.
namespace stretto::distributed {

/// The first rank's `x` on the host, in that type. The other ranks' `x` is not used.
Tensor from_first_rank(Communicator& ranks, const Tensor& x, const Shape& shape, DType dtype);

/// Copies the first rank's `given` into the tensors of `own` that have their names and shapes.
void copy_from_first_rank(Communicator& ranks, const StateDict& own, const StateDict& given);

/// If `model` is sharded, has it talk through `ranks`, and returns what `shard` would. Otherwise
/// its first sharding is prepared, and nothing is sharded yet.
CommunicatorPtr sharding_communicator(const nn::Module& model, const CommunicatorPtr& ranks,
                                      CountOrAuto replicas);
/// The first half of `shard`, with that communicator. Each parameter is still gathered by itself,
/// which suits a move to another device.
void shard_parameters(const nn::Module& model, Communicator& ranks);
/// The communicator that `ranks` was made from by those; or else `ranks`.
CommunicatorPtr without_sharding(const CommunicatorPtr& ranks);
/// If that is one of those, waits for all ranks, and frees what is gathered.
void settle(Communicator& ranks);
/// Whether an earlier rank has the same rows of the parameters.
bool is_replica(const Communicator& ranks);

}  // namespace stretto::distributed
