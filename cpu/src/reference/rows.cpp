#include "stretto/core/kernels/rows.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "core/kernels/dropping.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

constexpr int64_t row_element_cost = 16;

/// Fills `totals` with the sums of `term(row, column)` over the rows.
template <class T, class Term>
void sum_columns(const Tensor& totals, int64_t rows, const Term& term) {
  const Out<T> result(totals);
  parallel_for(totals.numel(), rows * row_element_cost, [&](int64_t column) {
    double total = 0;
    for (int64_t row = 0; row < rows; ++row) total += term(row, column);
    result[column] = static_cast<T>(total);
  });
}

void layer_norm(const LayerNorm& k) {
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const In<T> residual(k.residual);
    const In<T> weight(k.weight);
    const In<T> bias(k.bias);
    const Out<T> sum(k.sum);
    const Out<T> statistics(k.statistics);
    const Out<T> output(k.output);
    const Dropping dropping(k.dropout);
    const int64_t width = k.input.size(1);
    parallel_for(k.input.size(0), width * row_element_cost, [&](int64_t row) {
      for (int64_t i = row * width; sum && i < (row + 1) * width; ++i)
        sum[i] = input[i] * dropping.factor<T>(i) + (residual ? residual[i] : 0);
      const T* x = sum ? &sum(row, 0) : &input(row, 0);
      double mean = 0;
      double variance = 0;
      for (int64_t c = 0; c < width; ++c) mean += x[c] / static_cast<double>(width);
      for (int64_t c = 0; c < width; ++c)
        variance += (x[c] - mean) * (x[c] - mean) / static_cast<double>(width);
      const double inverse_std = 1 / std::sqrt(variance + k.eps);
      statistics(row, 0) = static_cast<T>(mean);
      statistics(row, 1) = static_cast<T>(inverse_std);
      for (int64_t c = 0; c < width; ++c)
        output(row, c) = static_cast<T>((x[c] - mean) * inverse_std * weight[c] + bias[c]);
    });
  });
}

void layer_norm_backward(const LayerNormBackward& k) {
  with_float_type(k.sum.dtype(), [&]<class T>(T) {
    const In<T> sum(k.sum);
    const In<T> weight(k.weight);
    const In<T> statistics(k.statistics);
    const In<T> grad(k.grad_output);
    const Out<T> grad_sum(k.grad_sum);
    const Out<T> grad_input(k.grad_input);
    const Dropping dropping(k.dropout);
    const int64_t rows = k.sum.size(0);
    const int64_t width = k.sum.size(1);
    const auto normalized = [&](int64_t row, int64_t c) -> double {
      return (sum(row, c) - statistics(row, 0)) * statistics(row, 1);
    };
    parallel_for(rows, width * row_element_cost, [&](int64_t row) {
      double mean_grad = 0;
      double mean_product = 0;
      for (int64_t c = 0; c < width; ++c) {
        const double share = grad(row, c) * weight[c] / static_cast<double>(width);
        mean_grad += share;
        mean_product += share * normalized(row, c);
      }
      for (int64_t c = 0; c < width; ++c) {
        grad_sum(row, c) =
            static_cast<T>(statistics(row, 1) * (grad(row, c) * weight[c] - mean_grad -
                                                 normalized(row, c) * mean_product));
        if (grad_input) grad_input(row, c) = grad_sum(row, c) * dropping.factor<T>(row * width + c);
      }
    });
    sum_columns<T>(k.grad_bias, rows, grad);
    sum_columns<T>(k.grad_weight, rows,
                   [&](int64_t row, int64_t c) { return grad(row, c) * normalized(row, c); });
  });
}

double normal_share_below(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

void bias_gelu(const BiasGelu& k) {
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const In<T> bias(k.bias);
    const Out<T> output(k.output);
    const int64_t width = k.bias.numel();
    parallel_for(k.input.numel(), row_element_cost, [&](int64_t i) {
      const double x = input[i] + bias[i % width];
      output[i] = static_cast<T>(x * normal_share_below(x));
    });
  });
}

void bias_gelu_backward(const BiasGeluBackward& k) {
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const In<T> bias(k.bias);
    const In<T> grad(k.grad_output);
    const Out<T> grad_input(k.grad_input);
    const int64_t width = k.bias.numel();
    parallel_for(k.input.numel(), row_element_cost, [&](int64_t i) {
      const double x = input[i] + bias[i % width];
      const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
      grad_input[i] = static_cast<T>(grad[i] * (normal_share_below(x) + x * density));
    });
    sum_columns<T>(k.grad_bias, k.input.size(0), grad_input);
  });
}

}  // namespace

void add_rows(Table& table) {
  add(table, layer_norm);
  add(table, layer_norm_backward);
  add(table, bias_gelu);
  add(table, bias_gelu_backward);
}

}  // namespace stretto::cpu::reference
