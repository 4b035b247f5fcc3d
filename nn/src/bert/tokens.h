#pragma once

#include <vector>

#include "stretto/nn/bert.h"

namespace stretto::nn {

/// A batch as rows, one for each token, with each sequence's real tokens together.
struct BertTokens {
  BertTokens(const Batch& batch, const BertOptions& options);

  PackedSequences sequences(Device device) const;
  /// Of the tokens at `places`, each of which is row * width + column.
  std::vector<int64_t> rows_of(const std::vector<int64_t>& places) const;
  /// See `BertEncoder::bucketed`.
  Batch bucketed(const Batch& batch, const std::vector<int64_t>& places, bool has_filler,
                 Device device) const;

  int64_t width;
  Tensor ids;
  Tensor types;
  Tensor positions;
  Tensor row_at;  ///< For each place in the batch; -1 for padding.
  std::vector<int64_t> lengths;
  Tensor padded_lengths;  ///< In place of those, if the rows include padding.
  Tensor starts;          ///< In place of those, for a bucketed batch whose rows are not all full.

 private:
  void drop_padding(const Tensor& batch_ids, const Tensor& batch_types, const Tensor& batch_mask,
                    const BertOptions& options);
  void move_padding_last(const Tensor& batch_ids, const Tensor& batch_types, const Tensor& mask,
                         const BertOptions& options);
};

/// The rows whose outputs a bucketed batch wants; undefined for any other batch.
Tensor bucketed_rows(const Batch& batch);

}  // namespace stretto::nn
