#pragma once

#include <any>
#include <cstdint>

#include "stretto/core/kernels/random.h"

#pragma GCC visibility push(default)

// No tensor has a size of 0. The rows of the query may lie apart, and so may those of the key and
// the value, which have the same strides. Each of their gradients has the strides of its tensor,
// and everything else is contiguous.
namespace stretto::kernels {

inline constexpr int64_t largest_attention_head = 256;

/// Query i of a sequence stands at the position p = query_offset + i. Its score for key j is
/// scale * q·k - slope * |p - j| + bias.
struct AttentionProblem {
  Tensor query{};  ///< [rows, heads, D], with one sequence after another.
  Tensor key{};    ///< [key rows, key heads, D]. Each serves heads / key heads neighbouring heads.
  Tensor value{};  ///< Like the key.
  int64_t sequences = 0;
  int64_t queries = 0;   ///< In each sequence; or with `starts`, the most in any.
  int64_t keys = 0;      ///< The same.
  Tensor starts{};       ///< Optional int64 [sequences + 1]: the rows of both where each begins.
  Tensor key_lengths{};  ///< Optional int64 [sequences]. Keys from there on are left out.
  bool causal = false;   ///< Keys with j > p are left out.
  int64_t query_offset = 0;
  Tensor slopes{};  ///< Optional [heads]: float32, unless the rest is float64.
  Tensor bias{};    ///< Optional [sequences or 1, heads or 1, queries, keys], of the slopes' type.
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
  bool needs_backward = true;
  /// If this is not null, an implementation may leave in it what its own backward pass needs. It
  /// then need not write the log-sums, and may draw another mask from the dropout's state.
  std::any* private_state = nullptr;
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
  std::any private_state{};  ///< If it is not empty, only the implementation that left it may run.
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
