#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

struct MultiheadAttentionOptions {
  int64_t embed_dim = 0;
  int64_t num_heads = 0;
  double dropout = 0;
  bool bias = true;
  std::optional<int64_t> kdim{};  ///< The channels of the keys, by default `embed_dim`,
  std::optional<int64_t> vdim{};  ///< and of the values.
  bool batch_first = false;       ///< Sequences are then [N, T, C], and not [T, N, C].
};

/// All of them apply. A boolean mask hides the keys where it is true; any other is added to the
/// scores. A query that sees no key attends to nothing, and so gets only the last bias.
struct AttentionMasks {
  Tensor attn_mask{};         ///< [T, S] or [N × heads, T, S]
  Tensor key_padding_mask{};  ///< [N, S]
  bool is_causal = false;     ///< It needs no `attn_mask`.
};

/// PyTorch's, with its parameter names.
class MultiheadAttention : public Module {
 public:
  explicit MultiheadAttention(const MultiheadAttentionOptions& options);

  /// Self-attention.
  Tensor forward(const Tensor& x) override { return forward(x, x, x); }
  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionMasks& masks = {}) const;
  /// [N, heads, T, S]: how much each query attends to each key, before dropout.
  Tensor weights(const Tensor& query, const Tensor& key, const AttentionMasks& masks = {}) const;

 private:
  void check_inputs(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Tensor heads_of(const Tensor& x, int which) const;
  Tensor bias_of(const AttentionMasks& masks, const Tensor& queries, const Tensor& keys) const;
  Tensor weights_of(const Tensor& queries, const Tensor& keys, const AttentionMasks& masks) const;

  MultiheadAttentionOptions options_;
  Tensor joined_weight_;  // For the queries, keys and values, if they have the same channels.
  std::array<Tensor, 3> separate_weights_;
  Tensor joined_bias_;
  Child out_;
};

std::shared_ptr<MultiheadAttention> multihead_attention(const MultiheadAttentionOptions& options);

}  // namespace stretto::nn

#pragma GCC visibility pop
