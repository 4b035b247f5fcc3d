#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Sequence length warm-up (Li et al., 2021) trains on short sequences first.
namespace stretto::algorithms {

struct SequenceCutOptions {
  bool truncate = true;  ///< Otherwise the same tokens make more rows, and a remainder is dropped.
  bool preserve_end_of_sequence = false;  ///< A truncated row ends with its last real token.
};

/// A batch of token ids [B, T] with rows of at most `length`. Every tensor of that shape is cut.
[[nodiscard]] Batch set_batch_sequence_length(const Batch& batch, int64_t length,
                                              const SequenceCutOptions& options = {});

struct SeqLengthWarmupOptions {
  double duration = 0.3;
  int64_t min_seq_length = 8;
  std::optional<int64_t> max_seq_length{};  ///< By default that of the data.
  int64_t step_size = 8;
  bool truncate = true;
  bool preserve_end_of_sequence = false;

  std::vector<Option> describe();
};

AlgorithmPtr seq_length_warmup(const SeqLengthWarmupOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
