#include <algorithm>

#include "families.h"
#include "range.h"
#include "simd/product.h"
#include "stretto/core/kernels/recurrence.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/lstm.cpp"
#include <hwy/foreach_target.h>

#include "simd/formulas-inl.h"

// Each thread takes some sequences through all their steps, so threads never wait for each other.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// Counts the rows of tensors [T, N, ...] in the order of the steps.
struct Steps {
  explicit Steps(const kernels::LstmProblem& problem)
      : count(problem.c.size(0)),
        batch(problem.c.size(1)),
        width(problem.c.size(2)),
        is_reverse(problem.is_reverse),
        real(problem.is_real.defined() ? problem.is_real.data<bool>() : nullptr) {}

  int64_t row(int64_t step, int64_t sequence) const {
    return (is_reverse ? count - 1 - step : step) * batch + sequence;
  }
  bool is_real(int64_t row) const { return real == nullptr || real[row]; }
  const float* before(int64_t step, int64_t sequence, const float* first, const float* all) const {
    return step == 0 ? first + sequence * width : all + row(step - 1, sequence) * width;
  }

  int64_t count;
  int64_t batch;
  int64_t width;
  bool is_reverse;
  const bool* real;
};

HWY_INLINE void update_cell(int64_t width, float* gates, const float* old_c, float* c, float* h) {
  for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
    const auto activate = [&](int64_t gate) HWY_ATTR {
      const Lanes x = load(gates + gate * width + i, count);
      const Lanes y = gate == 2 ? tanh(x) : logistic_cdf(x);
      store(y.all, gates + gate * width + i, count);
      return y;
    };
    const Lanes cell = activate(1) * load(old_c + i, count) + activate(0) * activate(2);
    store(cell.all, c + i, count);
    store((activate(3) * tanh(cell)).all, h + i, count);
  });
}

HWY_FLATTEN void run_sequences(const kernels::LstmSteps& k, const Scratch& weight,
                               Range sequences) {
  const Steps steps(k.problem);
  const int64_t width = steps.width;
  const auto* projected = k.projected.data<float>();
  const auto* first_h = k.first_h.data<float>();
  const auto* first_c = k.problem.first_c.data<float>();
  auto* gates = k.problem.gates.mutable_data<float>();
  auto* c = k.problem.c.mutable_data<float>();
  auto* h = k.h.mutable_data<float>();
  for (int64_t step = 0; step < steps.count; ++step) {
    const int64_t at = steps.row(step, sequences.begin) * 4 * width;
    multiply({.left = {steps.before(step, sequences.begin, first_h, h), width},
              .right = {},
              .start = {projected + at, 4 * width},
              .result = {gates + at, 4 * width},
              .rows = sequences.size(),
              .columns = 4 * width,
              .depth = width},
             weight);
    for (int64_t n = sequences.begin; n < sequences.end; ++n) {
      const int64_t row = steps.row(step, n);
      const float* old_c = steps.before(step, n, first_c, c);
      if (steps.is_real(row)) {
        update_cell(width, gates + row * 4 * width, old_c, c + row * width, h + row * width);
      } else {
        std::copy_n(old_c, width, c + row * width);
        std::copy_n(steps.before(step, n, first_h, h), width, h + row * width);
      }
    }
  }
}

/// Takes `grad_c` one step back, and leaves `grad_h` zero.
HWY_INLINE void differentiate_cell(int64_t width, const float* gates, const float* old_c,
                                   const float* c, float* grad_h, float* grad_c,
                                   float* grad_gates) {
  for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
    const auto read = [&](const float* values) HWY_ATTR { return Lanes(load(values + i, count)); };
    const auto write = [&](float* values, Lanes x) HWY_ATTR { store(x.all, values + i, count); };
    const Lanes input = read(gates);
    const Lanes forget = read(gates + width);
    const Lanes candidate = read(gates + 2 * width);
    const Lanes output = read(gates + 3 * width);
    const Lanes squashed = tanh(read(c));
    const Lanes of_cell = read(grad_c) + read(grad_h) * output * (1.F - squashed * squashed);
    write(grad_gates, of_cell * candidate * input * (1.F - input));
    write(grad_gates + width, of_cell * read(old_c) * forget * (1.F - forget));
    write(grad_gates + 2 * width, of_cell * input * (1.F - candidate * candidate));
    write(grad_gates + 3 * width, read(grad_h) * squashed * output * (1.F - output));
    write(grad_c, of_cell * forget);
    write(grad_h, 0.F);
  });
}

HWY_FLATTEN void differentiate_sequences(const kernels::LstmStepsBackward& k, const Scratch& weight,
                                         Range sequences) {
  const Steps steps(k.problem);
  const int64_t width = steps.width;
  const auto* first_c = k.problem.first_c.data<float>();
  const auto* gates = k.problem.gates.data<float>();
  const auto* c = k.problem.c.data<float>();
  const auto* given = k.grad_h.data<float>();
  auto* grad_h = k.grad_first_h.mutable_data<float>();
  auto* grad_c = k.grad_c.mutable_data<float>();
  auto* grad_gates = k.grad_projected.mutable_data<float>();
  float* own_grad_h = grad_h + sequences.begin * width;
  std::fill_n(own_grad_h, sequences.size() * width, 0.F);
  for (int64_t step = steps.count - 1; step >= 0; --step) {
    for (int64_t n = sequences.begin; n < sequences.end; ++n) {
      const int64_t row = steps.row(step, n);
      for (int64_t i = 0; i < width; ++i) grad_h[n * width + i] += given[row * width + i];
      if (steps.is_real(row)) {
        differentiate_cell(width, gates + row * 4 * width, steps.before(step, n, first_c, c),
                           c + row * width, grad_h + n * width, grad_c + n * width,
                           grad_gates + row * 4 * width);
      } else {
        std::fill_n(grad_gates + row * 4 * width, 4 * width, 0.F);
      }
    }
    multiply({.left = {grad_gates + steps.row(step, sequences.begin) * 4 * width, 4 * width},
              .right = {},
              .start = {own_grad_h, width},
              .result = {own_grad_h, width},
              .rows = sequences.size(),
              .columns = width,
              .depth = 4 * width},
             weight);
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(run_sequences);
HWY_EXPORT(differentiate_sequences);

template <class Kernel>
void share_sequences(const Kernel& k, const Scratch& weight,
                     void (*work)(const Kernel&, const Scratch&, Range)) {
  parallel_ranges(k.problem.c.size(1), k.problem.c.size(0) * k.problem.weight.numel() / 8,
                  [&](int64_t begin, int64_t end) { work(k, weight, {begin, end}); });
}

void lstm_steps(const kernels::LstmSteps& k, Stream /*stream*/) {
  const int64_t width = k.h.size(2);
  share_sequences(k, pack_right({k.problem.weight.data<float>(), 1, width}, width, 4 * width),
                  HWY_DYNAMIC_DISPATCH(run_sequences));
}

void lstm_steps_backward(const kernels::LstmStepsBackward& k, Stream /*stream*/) {
  const int64_t width = k.grad_h.size(2);
  share_sequences(k, pack_right({k.problem.weight.data<float>(), width}, 4 * width, width),
                  HWY_DYNAMIC_DISPATCH(differentiate_sequences));
}

}  // namespace

void add_lstm(kernels::Table& table) {
  const auto claims = [](const auto& k) { return k.problem.weight.dtype() == DType::float32; };
  table.add<kernels::LstmSteps>({.name = "simd", .claims = claims, .run = lstm_steps});
  table.add<kernels::LstmStepsBackward>(
      {.name = "simd", .claims = claims, .run = lstm_steps_backward});
}

}  // namespace stretto::cpu::simd
#endif
