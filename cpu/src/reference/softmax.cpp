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
    for (int64_t i = 0; i < length; ++i) total_ += std::exp(x[i * step] - highest_);
    log_total_ = static_cast<T>(std::log(total_));
  }

  T operator[](int64_t i) const { return x_[i * step_] - highest_ - log_total_; }
  T highest() const { return highest_; }
  T total() const { return static_cast<T>(total_); }

 private:
  const T* x_;
  int64_t step_;
  T highest_;
  double total_ = 0;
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

/// Labels or dense targets, as the share of each row that each class has.
template <class T>
class Targets {
 public:
  Targets(const Tensor& targets, int64_t ignore_index)
      : dense_(targets.dim() == 2 ? targets : Tensor()),
        labels_(targets.dim() == 2 ? Tensor() : targets),
        ignore_index_(ignore_index) {}

  void check(int64_t n, int64_t classes) const {
    if (labels_ && labels_(n) != ignore_index_) check_label(n, labels_(n), classes);
  }

  T operator()(int64_t n, int64_t c) const {
    return dense_ ? dense_(n, c) : static_cast<T>(c == labels_(n) && c != ignore_index_);
  }

 private:
  In<T> dense_;
  In<int64_t> labels_;
  int64_t ignore_index_;
};

void cross_entropy(const CrossEntropy& k) {
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const In<T> logits(k.logits);
    const Targets<T> target(k.targets, k.ignore_index);
    const Out<T> losses(k.losses);
    const Out<T> statistics(k.statistics);
    const int64_t classes = k.logits.size(1);
    parallel_for(k.logits.size(0), classes * exp_cost, [&](int64_t n) {
      target.check(n, classes);
      const LogProbabilities<T> log_p(&logits(n, 0), classes, logits.tensor().stride(1));
      double loss = 0;
      for (int64_t c = 0; c < classes; ++c) {
        if (target(n, c) != 0)
          loss -= target(n, c) * log_p[c];  // A masked class may be at -infinity.
      }
      losses(n) = static_cast<T>(loss);
      statistics(n, 0) = log_p.highest();
      statistics(n, 1) = log_p.total();
    });
  });
}

void cross_entropy_backward(const CrossEntropyBackward& k) {
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const In<T> logits(k.logits);
    const Targets<T> target(k.targets, k.ignore_index);
    const In<T> statistics(k.statistics);
    const In<T> grad_losses(k.grad_losses);
    const Out<T> grad_logits(k.grad_logits);
    const int64_t classes = k.logits.size(1);
    parallel_for(k.logits.size(0), classes * exp_cost, [&](int64_t n) {
      double mass = 0;
      for (int64_t c = 0; c < classes; ++c) mass += target(n, c);
      for (int64_t c = 0; c < classes; ++c) {
        const double share = mass * std::exp(logits(n, c) - statistics(n, 0)) / statistics(n, 1);
        grad_logits(n, c) = mass != 0 || target(n, c) != 0
                                ? static_cast<T>(share - target(n, c)) * grad_losses(n)
                                : 0;
      }
    });
  });
}

}  // namespace

void add_softmax(Table& table) {
  add(table, softmax);
  add(table, softmax_backward);
  add(table, cross_entropy);
  add(table, cross_entropy_backward);
}

}  // namespace stretto::cpu::reference
