#pragma once

#include <algorithm>
#include <cstdint>

#include "core/kernels/dropping.h"
#include "core/rounding.h"
#include "stretto/core/kernels/attention.h"

namespace stretto {

/// The rows of one sequence.
struct AttentionSpan {
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
  int64_t real_keys;  ///< Those before the padding.
};

/// Where an AttentionProblem's sequences lie, for the kernels of every back end.
struct AttentionLayout {
  explicit AttentionLayout(const kernels::AttentionProblem& problem)
      : starts(problem.starts.defined() ? problem.starts.data<int64_t>() : nullptr),
        key_lengths(problem.key_lengths.defined() ? problem.key_lengths.data<int64_t>() : nullptr),
        queries(problem.queries),
        keys(problem.keys),
        heads(problem.query.size(1)),
        depth(problem.query.size(2)),
        causal(problem.causal ? 1 : 0) {}

  constexpr AttentionSpan span(int64_t sequence) const {
    if (starts != nullptr) {
      const int64_t length = starts[sequence + 1] - starts[sequence];
      return {starts[sequence], length, starts[sequence], length, length};
    }
    const int64_t real = key_lengths != nullptr ? key_lengths[sequence] : keys;
    return {sequence * queries, queries, sequence * keys, keys, std::clamp<int64_t>(real, 0, keys)};
  }

  /// How many of the first keys query `i` attends to.
  constexpr int64_t keys_seen(const AttentionSpan& span, int64_t i) const {
    return causal != 0 ? std::min(i + 1, span.real_keys) : span.real_keys;
  }

  /// Of one row and head, among all.
  constexpr int64_t line(int64_t row, int64_t head) const { return row * heads + head; }

  /// The element of the dropout mask for a line's first key.
  constexpr int64_t mask_start(int64_t line) const {
    return line * round_up(keys, Dropping::words_per_draw);
  }

  const int64_t* starts;
  const int64_t* key_lengths;
  int64_t queries;
  int64_t keys;
  int64_t heads;
  int64_t depth;
  int64_t causal;  // As wide as the rest, because a GPU kernel's argument may have no gaps.
};

}  // namespace stretto
