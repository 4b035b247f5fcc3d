#include <algorithm>
#include <cmath>

#include "families.h"
#include "labels.h"
#include "reference/typed.h"
#include "stretto/core/kernels/reduction.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

constexpr int64_t exp_cost = 16;

/// The logarithms of the softmax of one line.
template <class T>
class LogProbabilities {
 public:
  LogProbabilities(const T* x, int64_t length, int64_t step) : x_(x), step_(step), highest_(x[0]) {
    for (int64_t i = 1; i < length; ++i) highest_ = std::max(highest_, x[i * step]);
    double total = 0;
    for (int64_t i = 0; i < length; ++i) total += std::exp(x[i * step] - highest_);
    log_total_ = static_cast<T>(std::log(total));
  }

  T operator[](int64_t i) const { return x_[i * step_] - highest_ - log_total_; }

 private:
  const T* x_;
  int64_t step_;
  T highest_;
  T log_total_;
};

void softmax(const Softmax& k) {
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const Out<T> output(k.output);
    const int64_t length = k.input.size(k.dim);
    const int64_t x_step = input.tensor().stride(k.dim);
    const int64_t y_step = output.tensor().stride(k.dim);
    const StridedLoop lines(line_starts(input.tensor(), k.dim),
                            line_starts(output.tensor(), k.dim));
    parallel_elements(lines, length * exp_cost, [&](const auto& at) {
      const LogProbabilities<T> log_p(input.data() + at[0], length, x_step);
      for (int64_t i = 0; i < length; ++i) {
        output[at[1] + i * y_step] = k.log ? log_p[i] : std::exp(log_p[i]);
      }
    });
  });
}

void softmax_backward(const SoftmaxBackward& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> output(k.output);
    const In<T> grad_output(k.grad_output);
    const Out<T> grad_input(k.grad_input);
    const int64_t length = k.output.size(k.dim);
    const int64_t y_step = output.tensor().stride(k.dim);
    const int64_t dy_step = grad_output.tensor().stride(k.dim);
    const int64_t dx_step = grad_input.tensor().stride(k.dim);
    const StridedLoop lines(line_starts(output.tensor(), k.dim),
                            line_starts(grad_output.tensor(), k.dim),
                            line_starts(grad_input.tensor(), k.dim));
    parallel_elements(lines, length * exp_cost, [&](const auto& at) {
      const auto y = [&](int64_t i) { return output[at[0] + i * y_step]; };
      const auto dy = [&](int64_t i) { return grad_output[at[1] + i * dy_step]; };
      double total = 0;
      for (int64_t i = 0; i < length; ++i) total += k.log ? dy(i) : dy(i) * y(i);
      for (int64_t i = 0; i < length; ++i) {
        grad_input[at[2] + i * dx_step] =
            static_cast<T>(k.log ? dy(i) - std::exp(y(i)) * total : y(i) * (dy(i) - total));
      }
    });
  });
}

void cross_entropy(const CrossEntropy& k) {
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const bool is_dense = k.targets.dim() == 2;
    const In<T> logits(k.logits);
    const In<T> dense(is_dense ? k.targets : Tensor());
    const In<int64_t> labels(is_dense ? Tensor() : k.targets);
    const Out<T> losses(k.losses);
    const Out<T> jacobian(k.jacobian);
    const int64_t classes = k.logits.size(1);
    const int64_t step = logits.tensor().stride(1);
    parallel_for(k.logits.size(0), classes * exp_cost, [&](int64_t n) {
      const int64_t label = is_dense ? 0 : labels(n);
      if (label != k.ignore_index) check_label(n, label, classes);
      const auto target = [&](int64_t c) {
        return is_dense ? dense(n, c) : static_cast<T>(c == label && label != k.ignore_index);
      };
      const LogProbabilities<T> log_p(&logits(n, 0), classes, step);
      double loss = 0;
      double mass = 0;
      for (int64_t c = 0; c < classes; ++c) {
        if (target(c) != 0) loss -= target(c) * log_p[c];  // A masked class may be at -infinity.
        mass += target(c);
      }
      losses(n) = static_cast<T>(loss);
      for (int64_t c = 0; jacobian && c < classes; ++c) {
        jacobian(n, c) = static_cast<T>(mass * std::exp(log_p[c]) - target(c));
      }
    });
  });
}

}  // namespace

void add_softmax(Table& table) {
  add(table, softmax);
  add(table, softmax_backward);
  add(table, cross_entropy);
}

}  // namespace stretto::cpu::reference
