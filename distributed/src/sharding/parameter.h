#pragma once

#include <cstdint>
#include <memory>

#include "core/memory/storage.h"
#include "stretto/core/tensor.h"

namespace stretto::distributed {

/// One parameter, divided by rows. Every rank has as many rows, so the last ones have padding. A
/// scalar counts as one row.
struct ShardedParameter {
  /// Copies this rank's rows of `whole`, each of which must lie in one piece.
  ShardedParameter(const Tensor& whole, int rank, int ranks);

  int64_t shard_size() const { return shard.numel(); }
  /// Without the padding, of something laid out as the shard is.
  Tensor unpadded(const Tensor& padded) const;
  /// This rank's rows, of something with the parameter's shape.
  Tensor rows_of(const Tensor& whole) const;
  /// The parameter, in a vector of all ranks' shards.
  Tensor whole_in(const Tensor& flat) const;
  /// `rows` as a vector laid out as the shard is, with zeros for padding.
  Tensor padded(const Tensor& rows) const;

  /// Of its copy in 16 bits. Convolutions want filters channels-last.
  Shape narrow_strides() const;
  Tensor narrow_shard(DType dtype) const;

  Shape shape;
  Shape strides;
  int64_t first_row;
  int64_t row_count;
  Tensor shard;
  std::weak_ptr<Storage> storage;  ///< Of the whole.
  int64_t group = 0;               ///< Of the parameters that are gathered together.
};

using ShardedParameterPtr = std::shared_ptr<ShardedParameter>;

/// Whether `x` fills its storage, one row after another.
bool has_whole_rows(const Tensor& x);

}  // namespace stretto::distributed
