#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Scaled dot-product attention, with heads of up to 256 channels. The scores are never stored, so
// its memory grows only linearly with the length.
namespace stretto {

struct AttentionOptions {
  /// Optional integers [B]. Each sequence's keys from there on are padding; with none left, the
  /// result is zeros.
  Tensor key_lengths{};
  bool causal = false;  ///< The query at position i sees keys 0 to i.
  /// Optional [heads], and without a gradient. A score falls by its head's slope times |i - j|.
  Tensor alibi_slopes{};
  double dropout = 0;             ///< Of the softmax's weights; leave it at 0 outside training.
  std::optional<double> scale{};  ///< By default 1 / sqrt(D).
  /// The position of the first query, such as the number of keys that came from a cache.
  int64_t query_offset = 0;
  /// Optional, and added to the scores, [B, heads, T, S], to which it broadcasts. Minus infinity
  /// hides a key. If it needs a gradient, the backward pass stores the scores.
  Tensor bias{};
};

/// `query` and the result are [B, T, heads, D], as a linear layer's output reshapes. `key` and
/// `value` are [B, S, key heads, D], where each of the key heads serves a group of neighbouring
/// heads.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

/// Sequences that lie one after another in the rows of a tensor.
class PackedSequences {
 public:
  /// With no padding between them.
  PackedSequences(const std::vector<int64_t>& lengths, Device device);
  /// Each in `width` rows, of which those beyond its one of `lengths`, integers [count], are
  /// padding. The host need not know the lengths, so this form can be traced.
  PackedSequences(Tensor lengths, int64_t width);
  /// From what `starts()` gives, which the host need not know, so this form can be captured in a
  /// Graph. No sequence may be longer than `longest`.
  PackedSequences(Tensor starts, int64_t rows, int64_t longest);

  int64_t count() const { return count_; }
  int64_t rows() const { return rows_; }
  int64_t longest() const { return longest_; }
  /// int64 [count + 1], on the device: the first row of each, and then `rows()`. Undefined if all
  /// take the same number of rows.
  const Tensor& starts() const { return starts_; }
  /// Undefined if there is no padding.
  const Tensor& lengths() const { return lengths_; }

 private:
  int64_t count_;
  int64_t rows_ = 0;
  int64_t longest_ = 0;
  Tensor starts_;
  Tensor lengths_;
};

/// Within each of the sequences. All three and the result are [rows, heads, D], or have key heads
/// as above. For a bias, T and S are the longest length.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const PackedSequences& sequences, const AttentionOptions& options = {});

/// The same for the query, the key and the value as one product gives them: [rows, 3, heads, D].
Tensor attention(const Tensor& joined, const PackedSequences& sequences,
                 const AttentionOptions& options = {});

/// float32 [heads]: the slopes of ALiBi (arXiv:2108.12409), which fall from head to head.
Tensor alibi_slopes(int64_t heads);

}  // namespace stretto

#pragma GCC visibility pop
