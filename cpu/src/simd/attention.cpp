#include "stretto/core/kernels/attention.h"

#include <algorithm>
#include <cmath>

#include "core/kernels/attention_layout.h"
#include "families.h"
#include "simd/dropout.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/attention.cpp"
#include <hwy/foreach_target.h>
#include <limits>

#include "simd/rows-inl.h"
#include "simd/small_products-inl.h"

// A thread takes one head of one sequence at a time. It copies the keys and values into its cache,
// and works through the queries in blocks, so only one block's scores ever exist.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t block_queries = 32;

/// What both passes keep for the head that they are working on.
class HeadWork {
 public:
  explicit HeadWork(const kernels::AttentionProblem& problem)
      : problem(problem),
        layout(problem),
        bias(problem.bias),
        dropout(problem.dropout, layout.keys),
        queries(block_queries, layout.depth),
        keys_across(layout.depth, layout.keys),
        scores(block_queries, layout.keys),
        results(block_queries, layout.depth) {}

  /// An item is one key head of one sequence. They run through the sequences first, so that threads
  /// get like shares of long and short ones.
  void start(int64_t item) {
    first_head = item / problem.sequences * layout.group;
    sequence = item % problem.sequences;
    span = layout.span(sequence);
    keys_across.read_transposed(of_keys(problem.key.data<float>()), span.real_keys);
  }

  template <class T>
  Strided<T> of_keys(T* tensor) const {
    return {tensor + layout.key_at(span.first_key, first_head), layout.key_stride, 1};
  }
  template <class T>
  Strided<T> of_queries(T* tensor, int64_t first) const {
    return {tensor + layout.query_at(span.first_query + first, head), layout.query_stride, 1};
  }
  template <class T>
  Strided<T> of_outputs(T* tensor, int64_t first) const {
    return {tensor + line_of(first) * layout.depth, layout.heads * layout.depth, 1};
  }
  int64_t line_of(int64_t query) const { return layout.line(span.first_query + query, head); }

  /// Calls `visit(first, count, keys)` for each block of queries, once `scores` holds their scores
  /// for the first `keys`.
  template <class Visit>
  HWY_INLINE void for_each_block(const Visit& visit) {
    for (head = first_head; head < first_head + layout.group; ++head) {
      for (int64_t first = 0; first < span.queries; first += block_queries) {
        const int64_t count = std::min(block_queries, span.queries - first);
        const int64_t keys = layout.keys_seen(span, first + count - 1);
        queries.read(of_queries(problem.query.data<float>(), first), count,
                     static_cast<float>(problem.scale));
        multiply<false>(queries.as_left(), keys_across, scores, {count, keys, layout.depth});
        for (int64_t i = 0; i < count; ++i) {
          if (problem.slopes.defined())
            subtract_distances(scores.row(i), layout.offset + first + i, keys);
          if (bias.data != nullptr) add_bias(scores.row(i), first + i, keys);
        }
        visit(first, count, keys);
      }
    }
  }

  const kernels::AttentionProblem& problem;
  AttentionLayout layout;
  AttentionBias<float> bias;
  DropoutFactors dropout;
  SmallMatrix queries;  ///< Scaled.
  SmallMatrix keys_across;
  SmallMatrix scores;
  SmallMatrix results;
  int64_t sequence = 0;
  int64_t first_head = 0;
  int64_t head = 0;
  AttentionSpan span{};

 private:
  void add_bias(float* row, int64_t query, int64_t keys) const {
    const float* added = bias.of(sequence, head) + query * layout.keys;
    for (int64_t j = 0; j < keys; ++j) row[j] += added[j];
  }

  void subtract_distances(float* row, int64_t query, int64_t keys) const {
    const Vec slope = splat(problem.slopes.data<float>()[head]);
    for (int64_t j = 0; j < keys; j += lanes) {
      const Vec distance = hn::Abs(hn::Iota(Floats(), static_cast<float>(j - query)));
      store(hn::NegMulAdd(slope, distance, load(row + j)), row + j);
    }
  }
};

HWY_FLATTEN void attend(const kernels::Attention& k, int64_t begin, int64_t end) {
  HeadWork work(k.problem);
  const AttentionLayout& layout = work.layout;
  SmallMatrix values(layout.keys, layout.depth);
  auto* output = k.output.mutable_data<float>();
  auto* log_sums = k.log_sums.mutable_data<float>();

  for (int64_t item = begin; item < end; ++item) {
    work.start(item);
    values.read(work.of_keys(k.problem.value.data<float>()), work.span.real_keys);
    work.for_each_block([&](int64_t first, int64_t count, int64_t keys) HWY_ATTR {
      for (int64_t i = 0; i < count; ++i) {
        float* row = work.scores.row(i);
        const int64_t line = work.line_of(first + i);
        int64_t seen = layout.keys_seen(work.span, first + i);
        const float highest = highest_of(row, seen);
        const auto is_hidden = [](float score) {
          return score == -std::numeric_limits<float>::infinity();
        };
        if (std::all_of(row, row + seen, is_hidden)) seen = 0;
        const float sum = sum_along(seen, [&](int64_t j, int64_t lanes_used) HWY_ATTR {
          const Vec odds =
              exponential(first_lanes(hn::Sub(load(row + j), splat(highest)), lanes_used));
          store(odds, row + j);
          return odds;
        });
        log_sums[line] = seen > 0 ? highest + std::log(sum) : 0;
        const float* kept = work.dropout.draw(layout.mask_start(line), seen);
        for (int64_t j = 0; j < seen; j += lanes) {
          const Vec weight = hn::Mul(load(row + j), splat(1 / sum));
          store(kept != nullptr ? hn::Mul(weight, load(kept + j)) : weight, row + j);
        }
        std::fill(row + seen, row + keys, 0);
      }
      multiply<false>(work.scores.as_left(), values, work.results, {count, layout.depth, keys});
      work.results.write(work.of_outputs(output, first), count);
    });
  }
}

HWY_FLATTEN void attend_backward(const kernels::AttentionBackward& k, int64_t begin, int64_t end) {
  HeadWork work(k.problem);
  const AttentionLayout& layout = work.layout;
  const int64_t depth = layout.depth;
  SmallMatrix keys_down(layout.keys, depth);
  SmallMatrix values_across(depth, layout.keys);
  SmallMatrix grads(block_queries, depth);
  SmallMatrix grad_scores(block_queries, layout.keys);
  SmallMatrix grad_keys(layout.keys, depth);
  SmallMatrix grad_values(layout.keys, depth);
  const auto* output = k.output.data<float>();
  const auto* log_sums = k.log_sums.data<float>();

  // Turns a row's scores into its weights after dropout, and their gradients into the scores'.
  const auto through_softmax = [&](int64_t i, int64_t query, int64_t keys) HWY_ATTR {
    float* row = work.scores.row(i);
    float* grad_row = grad_scores.row(i);
    const int64_t line = work.line_of(query);
    const int64_t seen = layout.keys_seen(work.span, query);
    const Vec mean_grad = splat(sum_along(depth, [&](int64_t d, int64_t count) HWY_ATTR {
      return hn::Mul(load(grads.row(i) + d), load(output + line * depth + d, count));
    }));
    const float* kept = work.dropout.draw(layout.mask_start(line), seen);
    for_each_vector(seen, [&](int64_t j, int64_t count) HWY_ATTR {
      const Vec weight =
          exponential(first_lanes(hn::Sub(load(row + j), splat(log_sums[line])), count));
      const Vec factor = kept != nullptr ? load(kept + j) : splat(1);
      store(hn::Mul(weight, factor), row + j);
      store(hn::Mul(weight, hn::MulSub(load(grad_row + j), factor, mean_grad)), grad_row + j);
    });
    std::fill(row + seen, row + keys, 0);
    std::fill(grad_row + seen, grad_row + keys, 0);
  };

  for (int64_t item = begin; item < end; ++item) {
    work.start(item);
    keys_down.read(work.of_keys(k.problem.key.data<float>()), work.span.real_keys,
                   static_cast<float>(k.problem.scale));
    values_across.read_transposed(work.of_keys(k.problem.value.data<float>()), work.span.real_keys);
    grad_keys.clear(work.span.keys);
    grad_values.clear(work.span.keys);
    work.for_each_block([&](int64_t first, int64_t count, int64_t keys) HWY_ATTR {
      grads.read(work.of_outputs(k.grad_output.data<float>(), first), count);
      multiply<false>(grads.as_left(), values_across, grad_scores, {count, keys, depth});
      for (int64_t i = 0; i < count; ++i) through_softmax(i, first + i, keys);
      multiply<true>(work.scores.transposed(), grads, grad_values, {keys, depth, count});
      multiply<true>(grad_scores.transposed(), work.queries, grad_keys, {keys, depth, count});
      multiply<false>(grad_scores.as_left(), keys_down, work.results, {count, depth, keys});
      work.results.write(work.of_queries(k.grad_query.mutable_data<float>(), first), count);
    });
    grad_keys.write(work.of_keys(k.grad_key.mutable_data<float>()), work.span.keys);
    grad_values.write(work.of_keys(k.grad_value.mutable_data<float>()), work.span.keys);
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(attend);
HWY_EXPORT(attend_backward);

template <class Kernel>
void divide_heads(const Kernel& k, void (*work)(const Kernel&, int64_t, int64_t)) {
  const kernels::AttentionProblem& problem = k.problem;
  parallel_ranges(problem.sequences * problem.key.size(1),
                  problem.query.size(1) / problem.key.size(1) * problem.queries * problem.keys *
                          problem.query.size(2) / 4 +
                      1,
                  [&](int64_t begin, int64_t end) { work(k, begin, end); });
}

void attention(const kernels::Attention& k, Stream /*stream*/) {
  divide_heads(k, HWY_DYNAMIC_DISPATCH(attend));
}

void attention_backward(const kernels::AttentionBackward& k, Stream /*stream*/) {
  divide_heads(k, HWY_DYNAMIC_DISPATCH(attend_backward));
}

}  // namespace

void add_attention(kernels::Table& table) {
  add_for_float32(table, attention, &kernels::Attention::output);
  add_for_float32(table, attention_backward, &kernels::AttentionBackward::output);
}

}  // namespace stretto::cpu::simd
#endif
