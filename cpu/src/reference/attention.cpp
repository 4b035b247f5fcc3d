#include "stretto/core/kernels/attention.h"

#include <algorithm>
#include <cmath>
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
  std::vector<int64_t> key_lines{};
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
        slopes(problem.slopes) {}

  T dot(const In<T>& a, int64_t a_line, const In<T>& b, int64_t b_line) const {
    const T* first = &a[a_line * layout.depth];
    return std::inner_product(first, first + layout.depth, &b[b_line * layout.depth], T{});
  }

  void add_scaled(T factor, const In<T>& source, int64_t from, const Out<T>& total,
                  int64_t to) const {
    for (int64_t d = 0; d < layout.depth; ++d)
      total[to * layout.depth + d] += factor * source[from * layout.depth + d];
  }

  /// The queries of one sequence and head come in order, on one thread.
  template <class Visit>
  void for_each_query(const Visit& visit) const {
    const Dropping dropping(problem.dropout);
    const int64_t cost = layout.queries * layout.keys * layout.depth;
    parallel_for(problem.sequences * layout.heads, cost, [&](int64_t item) {
      const int64_t head = item % layout.heads;
      const AttentionSpan span = layout.span(item / layout.heads);
      for (int64_t i = 0; i < span.queries; ++i) {
        Attending<T> one{layout.line(span.first_query + i, head)};
        for (int64_t j = 0; j < layout.keys_seen(span, i); ++j) {
          one.key_lines.push_back(layout.line(span.first_key + j, head));
          const T product = dot(query, one.line, key, one.key_lines.back());
          one.scores.push_back(static_cast<T>(problem.scale) * product -
                               (slopes ? slopes[head] * static_cast<T>(std::abs(i - j)) : 0));
          one.kept.push_back(dropping.factor<T>(layout.mask_start(one.line) + j));
        }
        visit(one);
      }
    });
  }

  const AttentionProblem& problem;
  AttentionLayout layout;
  In<T> query;
  In<T> key;
  In<T> value;
  In<T> slopes;
};

template <class T>
struct Zeroed : Out<T> {
  explicit Zeroed(const Tensor& x) : Out<T>(x) { std::fill_n(this->data(), x.numel(), 0); }
};

void attention(const Attention& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const AttentionInputs<T> x(k.problem);
    const Zeroed<T> output(k.output);
    const Zeroed<T> log_sums(k.log_sums);
    x.for_each_query([&](const Attending<T>& one) {
      if (one.scores.empty()) return;
      const T highest = std::ranges::max(one.scores);
      T sum = 0;
      for (const T score : one.scores) sum += std::exp(score - highest);
      log_sums[one.line] = highest + std::log(sum);
      for (size_t j = 0; j < one.scores.size(); ++j) {
        x.add_scaled(std::exp(one.scores[j] - highest) / sum * one.kept[j], x.value,
                     one.key_lines[j], output, one.line);
      }
    });
  });
}

void attention_backward(const AttentionBackward& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const AttentionInputs<T> x(k.problem);
    const In<T> output(k.output);
    const In<T> log_sums(k.log_sums);
    const In<T> grad(k.grad_output);
    const Zeroed<T> grad_query(k.grad_query);
    const Zeroed<T> grad_key(k.grad_key);
    const Zeroed<T> grad_value(k.grad_value);
    x.for_each_query([&](const Attending<T>& one) {
      const T mean_grad = x.dot(grad, one.line, output, one.line);
      for (size_t j = 0; j < one.scores.size(); ++j) {
        const int64_t key_line = one.key_lines[j];
        const T weight = std::exp(one.scores[j] - log_sums[one.line]);
        const T grad_weight = x.dot(grad, one.line, x.value, key_line) * one.kept[j];
        const T grad_product = weight * (grad_weight - mean_grad) * static_cast<T>(k.problem.scale);
        x.add_scaled(weight * one.kept[j], grad, one.line, grad_value, key_line);
        x.add_scaled(grad_product, x.key, key_line, grad_query, one.line);
        x.add_scaled(grad_product, x.query, one.line, grad_key, key_line);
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
