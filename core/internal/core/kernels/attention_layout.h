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
        group(heads / problem.key.size(1)),
        query_stride(row_stride(problem.query)),
        key_stride(row_stride(problem.key)),
        offset(problem.query_offset),
        reach(problem.causal ? problem.query_offset + 1 : problem.keys) {}

  /// That of a single row is arbitrary.
  static int64_t row_stride(const Tensor& x) { return x.size(0) > 1 ? x.stride(0) : x.numel(); }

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
    return std::min(i + reach, span.real_keys);
  }

  /// Of one row and head, among all.
  constexpr int64_t line(int64_t row, int64_t head) const { return row * heads + head; }

  // Where a row's channels for a query's head begin.
  constexpr int64_t query_at(int64_t row, int64_t head) const {
    return row * query_stride + head * depth;
  }
  constexpr int64_t key_at(int64_t row, int64_t head) const {
    return row * key_stride + head / group * depth;
  }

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
  int64_t group;  ///< The heads that share a key.
  int64_t query_stride;
  int64_t key_stride;
  int64_t offset;
  int64_t reach;  ///< The most keys that query 0 sees.
};

/// An AttentionProblem's bias, in elements of type T.
template <class T>
struct AttentionBias {
  explicit AttentionBias(const Tensor& bias)
      : data(bias.defined() ? bias.data<T>() : nullptr),
        sequence_stride(bias.defined() && bias.size(0) > 1 ? bias.stride(0) : 0),
        head_stride(bias.defined() && bias.size(1) > 1 ? bias.stride(1) : 0) {}

  /// Its matrix of queries by keys; null if there is no bias.
  constexpr const T* of(int64_t sequence, int64_t head) const {
    return data != nullptr ? data + sequence * sequence_stride + head * head_stride : nullptr;
  }

  const T* data;
  int64_t sequence_stride;
  int64_t head_stride;
};

}  // namespace stretto
