#pragma once

#include <vector>

#include "stretto/autograd/attention.h"
#include "stretto/core/batch.h"

namespace stretto::nn {

/// A batch's real tokens as one row after another, on its device.
struct DecoderRows {
  /// The batch may be a bucketed one.
  static DecoderRows of(const Batch& batch);

  Tensor ids;        ///< [1, rows]
  Tensor positions;  ///< [1, rows]
  PackedSequences sequences;
  int64_t length;  ///< The highest position, plus 1; or 0 if the host does not know it.
  // For each scored token, or without targets for every token:
  Tensor wanted_rows;
  Tensor places;  ///< row * width + column in the batch; for filler, the place after the last.
  Tensor labels;
};

/// The same on the host.
struct DecoderTokens {
  explicit DecoderTokens(const Batch& batch);

  /// As Model::bucketed.
  Batch bucketed(const Batch& batch) const;

  std::vector<int64_t> ids;
  std::vector<int64_t> positions;
  std::vector<int64_t> lengths;
  std::vector<int64_t> wanted_rows;
  std::vector<int64_t> places;
  std::vector<int64_t> labels;
};

/// Whether a batch may have padding, or several sequences in a row.
bool is_ragged(const Batch& batch);

}  // namespace stretto::nn
