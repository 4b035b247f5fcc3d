#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/autograd/attention.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// The keys and values of the tokens that a decoder has seen, for each of some sequences. It grows
/// as it needs to, and holds no gradients.
class KeyValueCache {
 public:
  explicit KeyValueCache(int64_t sequences = 1);

  /// The tokens of each sequence.
  const std::vector<int64_t>& lengths() const { return lengths_; }
  /// Drops all sequences but these, which are then numbered from 0.
  void keep(const std::vector<int64_t>& sequences);

 private:
  friend class CausalAttention;

  struct Layer {
    Tensor keys;  // [sequences, room, key heads, D]
    Tensor values;
  };

  std::vector<Layer> layers_;
  std::vector<int64_t> lengths_;
};

/// Which tokens see which in one pass of a decoder. Each of its layers calls this.
class CausalAttention {
 public:
  /// Over `tokens`, [B, T]. `mask` is optional, and 0 for the tokens that no other sees.
  explicit CausalAttention(const Tensor& tokens, const Tensor& mask = {});
  /// Over one row, [1, T], of sequences with those `positions`. See `length`, which may be 0.
  CausalAttention(Tensor positions, const PackedSequences& sequences, int64_t length);
  /// The tokens follow those in the cache, and join them there. They are one for each of its
  /// sequences, or with `sequence` any number, [1, T], for that one.
  CausalAttention(const Tensor& tokens, KeyValueCache& cache, std::optional<int64_t> sequence = {});

  /// int64, and [B, T] or [1, T].
  const Tensor& positions() const { return positions_; }
  /// The highest of them, plus 1.
  int64_t length() const { return length_; }

  /// As `attention`, for the layer of that number. With a `window`, a token sees only so many,
  /// itself included.
  Tensor operator()(int64_t layer, const Tensor& query, const Tensor& key, const Tensor& value,
                    AttentionOptions options = {}, std::optional<int64_t> window = {}) const;
  /// The same for [B, T, 3, heads, D], as one product gives them.
  Tensor operator()(int64_t layer, const Tensor& joined, AttentionOptions options = {}) const;

 private:
  /// Returns all that the tokens can see.
  Tensor append(Tensor& stored, const Tensor& fresh) const;

  Tensor positions_;
  int64_t length_ = 0;
  Tensor hidden_keys_;
  std::optional<PackedSequences> packed_;
  KeyValueCache* cache_ = nullptr;
  std::optional<int64_t> sequence_;
};

}  // namespace stretto::nn

#pragma GCC visibility pop
