#include "stretto/core/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/kernels/attention_layout.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// One query of one head, and the keys that it attends to.
template <class T>
struct Attending {
  int64_t line;
  int64_t query_at;
  std::vector<int64_t> keys_at{};
  std::vector<T> scores{};
  std::vector<T> kept{};  ///< The factors of dropout.
};

template <class T>
struct AttentionInputs {
  explicit AttentionInputs(const AttentionProblem& problem)
      : problem(problem),
        layout(problem),
        query(problem.query),
        key(problem.key),
        value(problem.value),
        slopes(problem.slopes),
        bias(problem.bias) {}

  T dot(const T* a, const T* b) const { return std::inner_product(a, a + layout.depth, b, T{}); }

  void add_scaled(T factor, const T* source, T* total) const {
    for (int64_t d = 0; d < layout.depth; ++d) total[d] += factor * source[d];
  }

  Attending<T> attending(int64_t sequence, int64_t head, int64_t i) const {
    const Dropping dropping(problem.dropout);
    const AttentionSpan span = layout.span(sequence);
    const T* added = bias.of(sequence, head);
    Attending<T> one{layout.line(span.first_query + i, head),
                     layout.query_at(span.first_query + i, head)};
    for (int64_t j = 0; j < layout.keys_seen(span, i); ++j) {
      one.keys_at.push_back(layout.key_at(span.first_key + j, head));
      const T product = dot(&query[one.query_at], &key[one.keys_at.back()]);
      one.scores.push_back(
          static_cast<T>(problem.scale) * product -
          (slopes ? slopes[head] * static_cast<T>(std::abs(layout.offset + i - j)) : 0) +
          (added != nullptr ? added[i * layout.keys + j] : 0));
      one.kept.push_back(dropping.factor<T>(layout.mask_start(one.line) + j));
    }
    return one;
  }

  /// Those that have a key. The queries that share keys come in order, on one thread.
  template <class Visit>
  void for_each_query(const Visit& visit) const {
    const int64_t key_heads = layout.heads / layout.group;
    const int64_t cost = layout.group * layout.queries * layout.keys * layout.depth;
    const auto is_seen = [](T score) { return score != -std::numeric_limits<T>::infinity(); };
    parallel_for(problem.sequences * key_heads, cost, [&](int64_t item) {
      const int64_t sequence = item / key_heads;
      for (int64_t member = 0; member < layout.group; ++member) {
        for (int64_t i = 0; i < layout.span(sequence).queries; ++i) {
          const Attending<T> one = attending(sequence, item % key_heads * layout.group + member, i);
          if (std::ranges::any_of(one.scores, is_seen)) visit(one);
        }
      }
    });
  }

  const AttentionProblem& problem;
  AttentionLayout layout;
  In<T> query;
  In<T> key;
  In<T> value;
  In<T> slopes;
  AttentionBias<T> bias;
};

template <class T>
struct Zeroed : Out<T> {
  explicit Zeroed(const Tensor& x) : Out<T>(x) {
    for (int64_t row = 0; row < x.size(0); ++row)
      std::fill_n(&(*this)(row), x.numel() / x.size(0), 0);
  }
};

void attention(const Attention& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const AttentionInputs<T> x(k.problem);
    const Zeroed<T> output(k.output);
    const Zeroed<T> log_sums(k.log_sums);
    x.for_each_query([&](const Attending<T>& one) {
      const T highest = std::ranges::max(one.scores);
      T sum = 0;
      for (const T score : one.scores) sum += std::exp(score - highest);
      log_sums[one.line] = highest + std::log(sum);
      for (size_t j = 0; j < one.scores.size(); ++j) {
        x.add_scaled(std::exp(one.scores[j] - highest) / sum * one.kept[j],
                     &x.value[one.keys_at[j]], &output[one.line * x.layout.depth]);
      }
    });
  });
}

void attention_backward(const AttentionBackward& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const AttentionInputs<T> x(k.problem);
    const In<T> output(k.output);
    const In<T> log_sums(k.log_sums);
    const In<T> grad_output(k.grad_output);
    const Zeroed<T> grad_query(k.grad_query);
    const Zeroed<T> grad_key(k.grad_key);
    const Zeroed<T> grad_value(k.grad_value);
    x.for_each_query([&](const Attending<T>& one) {
      const T* grad = &grad_output[one.line * x.layout.depth];
      const T mean_grad = x.dot(grad, &output[one.line * x.layout.depth]);
      for (size_t j = 0; j < one.scores.size(); ++j) {
        const int64_t key_at = one.keys_at[j];
        const T weight = std::exp(one.scores[j] - log_sums[one.line]);
        const T grad_weight = x.dot(grad, &x.value[key_at]) * one.kept[j];
        const T grad_product = weight * (grad_weight - mean_grad) * static_cast<T>(k.problem.scale);
        x.add_scaled(weight * one.kept[j], grad, &grad_value[key_at]);
        x.add_scaled(grad_product, &x.key[key_at], &grad_query[one.query_at]);
        x.add_scaled(grad_product, &x.query[one.query_at], &grad_key[key_at]);
      }
    });
  });
}

}  // namespace

void add_attention(Table& table) {
  add(table, attention);
  add(table, attention_backward);
}

}  // namespace stretto::cpu::reference
