#pragma once

#include <cstdint>

#include "stretto/core/kernels/random.h"

#pragma GCC visibility push(default)

// Tensors are contiguous, with no size 0. No kernel may take memory that grows with the product of
// the numbers of queries and of keys.
namespace stretto::kernels {

inline constexpr int64_t largest_attention_head = 256;

/// The score of query i and key j of a sequence is scale * q·k - slope * |i - j|.
struct AttentionProblem {
  Tensor query{};  ///< [rows, heads, D], with one sequence after another.
  Tensor key{};    ///< [key rows, heads, D], as is the value.
  Tensor value{};
  int64_t sequences = 0;
  int64_t queries = 0;   ///< In each sequence; or with `starts`, in the longest.
  int64_t keys = 0;      ///< The same.
  Tensor starts{};       ///< Optional int64 [sequences + 1]: the rows of both where each begins.
  Tensor key_lengths{};  ///< Optional int64 [sequences]. Keys from there on are left out.
  bool causal = false;   ///< Keys with j > i are left out.
  Tensor slopes{};       ///< Optional [heads]: float32, unless the rest is float64.
  double scale = 1;
  /// On the softmax. Key j is element (row * heads + head) * 4 * ceil(keys / 4) + j.
  DropoutMask dropout{};
};

/// A query that has no key gives zeros.
struct Attention {
  static constexpr const char* name = "attention";
  AttentionProblem problem{};
  Tensor output{};    ///< Like the query.
  Tensor log_sums{};  ///< [rows, heads], of the slopes' type: log(sum(exp(scores))).
};

struct AttentionBackward {
  static constexpr const char* name = "attention_backward";
  AttentionProblem problem{};
  Tensor output{};
  Tensor log_sums{};
  Tensor grad_output{};
  Tensor grad_query{};
  Tensor grad_key{};
  Tensor grad_value{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
