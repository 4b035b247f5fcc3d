#include "autograd/evaluation.h"
#include "gpu/training.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/emulator/emulator.h"
#include "stretto/runtime/graph.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// How many of the two passes cuDNN took.
int64_t passes_in_cudnn(int64_t length, DType dtype, int64_t depth, bool has_alibi) {
  const auto result_on = [&](Device device) {
    const Tensor x = to(to(pattern({2, length, 2, depth}, 0), dtype), device).set_requires_grad();
    const Tensor y =
        attention(x, x, x, {.alibi_slopes = has_alibi ? to(alibi_slopes(2), device) : Tensor()});
    sum(y * y).backward();
    return concatenate({y.detach(), x.grad()});
  };
  emulator::take_activity();
  CHECK(relative_error(result_on(gpu), result_on(Device::cpu())) < 0.02);
  return emulator::take_activity().launches_by_name["cuDNN"];
}

}  // namespace

TEST_CASE("attention takes cuDNN's plans for both passes, or says why our kernel runs") {
  const Messages warnings;
  CHECK(passes_in_cudnn(6, DType::bfloat16, 16, false) == 2);
  CHECK(passes_in_cudnn(6, DType::float16, 16, true) == 2);
  CHECK(warnings.text.empty());
  CHECK(passes_in_cudnn(6, DType::bfloat16, 13, false) == 0);
  CHECK_MENTIONS(warnings.text, "without tensor cores", "13 channels");
  const emulator::MachineScope machine({.cudnn_refusal = "the moon is full"});
  CHECK(passes_in_cudnn(7, DType::bfloat16, 24, false) == 0);
  CHECK_MENTIONS(warnings.text, "the moon is full");
}

TEST_CASE("rows are padded for a cuDNN that takes no offsets") {
  const emulator::MachineScope machine({.compute_capability = 80});
  const KernelPolicyScope policy({.deterministic = true});
  int padded_cases = 0;
  for (const OpCase& op : builtin_cases()) {
    if (!op.expression.starts_with("attend") || op.expression.starts_with("attend_dropping"))
      continue;
    INFO(op.name());
    Tensors values = op.make_inputs();
    for (Tensor& value : values) value = as_type(value, DType::float16);
    emulator::take_activity();
    check_agreement(evaluate(op, values, DType::float16, as_given, gpu),
                    evaluate(op, values, DType::float16), 0x1p-9);
    padded_cases += emulator::take_activity().launches_by_name.contains("unpad_rows") ? 1 : 0;
  }
  CHECK(padded_cases >= 6);
}

TEST_CASE("a capture uses the handle of cuDNN that the step before it has warmed up") {
  const Tensor x = ones({1, 8, 4, 8}, {DType::bfloat16, gpu});
  const auto work = [&] { conv2d(attention(x, x, x), ones({8, 8, 1, 1}, options_of(x))); };
  work();
  emulator::take_activity();
  Graph(gpu, work).replay();
  CHECK(emulator::take_activity().cudnn_handles == 0);
}

}  // namespace stretto::testing
