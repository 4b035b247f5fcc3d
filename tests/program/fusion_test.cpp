#include "autograd/evaluation.h"
#include "core/profiling.h"
#include "cpu/backend.h"
#include "stretto/program/compile.h"
#include "testing/random_programs.h"

namespace stretto::testing {
namespace {

/// The names of the kernels that `work` launches.
Strings launches_of(const std::function<void()>& work) {
  struct Listener : RangeListener {
    void begin(const char* name, const void* kernel) override {
      if (kernel != nullptr) names.emplace_back(name);
    }
    void end() override {}

    Strings names;
  } listener;
  range_listener = &listener;
  work();
  range_listener = nullptr;
  return listener.names;
}

void check_one_kernel_each_way(const std::function<Tensor(const Tensors&)>& function,
                               const Tensors& inputs) {
  for (const Tensor& x : inputs) x.set_requires_grad();
  Tensor y;
  CHECK(launches_of([&] { y = compile(function)(inputs); }) == Strings{"fused_elementwise"});
  const Tensor gradient = empty_like(y);
  copy_(gradient, float_pattern(y.shape(), 9));
  Tensors found;
  CHECK(launches_of([&] { found = grad(y, inputs, {gradient}); }) == Strings{"fused_elementwise"});
  check_agreement(found, grad(function(inputs), inputs, {gradient}), 1e-6);
}

}  // namespace

TEST_CASE("a chain with its reductions is one kernel in each pass") {
  const Tensor rows = float_pattern({4, 9, 50}, 0);
  SUBCASE("an RMS norm") {
    check_one_kernel_each_way(
        [](const Tensors& x) { return x[0] * (x[0].pow(2).mean(-1, true) + 1e-6).rsqrt() * x[1]; },
        {rows, float_pattern({50}, 1)});
  }
  SUBCASE("a layer norm over the channels of images") {
    check_one_kernel_each_way(
        [](const Tensors& x) {
          const Tensor centred = x[0] - x[0].mean(1, true);
          return centred / (centred.square().mean(1, true) + 1e-5).sqrt() * x[1] + x[2];
        },
        {channels_last(float_pattern({2, 6, 3, 4}, 0)), float_pattern({6, 1, 1}, 1),
         float_pattern({6, 1, 1}, 2)});
  }
  SUBCASE("a softmax") {
    check_one_kernel_each_way(
        [](const Tensors& x) {
          const Tensor powers = (x[0] - x[0].detach().max(-1, true)).exp();
          return powers / powers.sum(-1).unsqueeze(-1);
        },
        {rows});
  }
  SUBCASE("gates") {
    check_one_kernel_each_way(
        [](const Tensors& x) {
          return x[0].sigmoid() * x[1] + silu(x[1]) * where(x[0] > 0, x[0], 2);
        },
        {rows, float_pattern(rows.shape(), 1)});
  }
}

TEST_CASE("what nothing uses is not computed, and a result takes the memory of a spent input") {
  const Tensor x = float_pattern({300, 300}, 0);
  CHECK(launches_of(compile([&] { (void)(x.exp() + 1); })).empty());

  const auto peak_of = [](const auto& function) {
    int64_t peak = 0;
    struct Watcher : RangeListener {
      explicit Watcher(int64_t& peak) : peak(peak) {}
      void begin(const char* /*name*/, const void* /*kernel*/) override {
        peak = std::max(peak, memory_stats(Device::cpu()).allocated_bytes);
      }
      void end() override {}

      int64_t& peak;
    } watcher(peak);
    const int64_t before = memory_stats(Device::cpu()).allocated_bytes;
    range_listener = &watcher;
    function();
    range_listener = nullptr;
    return static_cast<double>(peak - before) / (300 * 300 * 4);
  };
  const auto function = [&] { return (x.matmul(x) * 2 + x).tanh(); };
  CHECK(peak_of(function) > 3.9);
  CHECK(peak_of(compile(function)) < 1.2);
}

TEST_CASE("made-up programs give their eager results") {
  for (uint64_t seed = 0; seed < 240; ++seed)
    check_random_program(seed, Device::cpu(), seed % 5 == 4 ? DType::bfloat16 : DType::float32);
  const std::string usual = cpu::instruction_set();
  const ThreadCount threads(3);
  for (uint64_t seed = 1000; const std::string& instruction_set : cpu::instruction_sets()) {
    cpu::use_instruction_set(instruction_set);
    for (int i = 0; i < 10; ++i) check_random_program(seed++, Device::cpu(), DType::float32);
  }
  cpu::use_instruction_set(usual);
}

TEST_CASE("every operation gives its eager results when compiled, and waits unless it reads") {
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    OpCase wrapped = op;
    // The copies make the arguments deferred tensors.
    wrapped.run = compile([&](const Tensors& inputs) {
      Tensors copies;
      for (const Tensor& x : inputs) copies.push_back(is_floating(x.dtype()) ? x * 1 : x.clone());
      return op.run(copies);
    });
    const Messages messages;
    const Tensors values = op.make_inputs();
    for (const DType dtype : {DType::float32, DType::float16}) {
      check_agreement(evaluate(wrapped, values, dtype, channels_last),
                      evaluate(op, values, dtype, channels_last),
                      dtype == DType::float32 ? 1e-6 : 0x1p-9);
    }
    if (!op.reads_values) CHECK(messages.text == "");
  }
}

}  // namespace stretto::testing
