#include <cmath>
#include <set>

#include "autograd/evaluation.h"
#include "cpu/backend.h"
#include "testing/checks.h"
#include "testing/golden.h"
#include "workshop/src/gradient_check.h"

namespace stretto::testing {

TEST_CASE("the float64 reference gives PyTorch's values and gradients") {
  const json golden = read_golden("ops");
  std::set<std::string> names;
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    CHECK(names.insert(op.name()).second);
    REQUIRE_MESSAGE(golden.contains(op.name()), "run scripts/make-golden to add the case");
    const Tensors results = evaluate(op, op.make_inputs(), DType::float64);
    REQUIRE(results.size() == golden[op.name()].size());
    for (size_t i = 0; i < results.size(); ++i) {
      CHECK(fingerprint_error(results[i], golden[op.name()][i]) <= 1e-9);
    }
  }
}

TEST_CASE("gradients agree with finite differences") {
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    CHECK(kernels::gradient_fault(op).value_or("") == "");
  }
}

TEST_CASE("float32 agrees with the reference for each instruction set, layout and thread count") {
  const std::string usual = cpu::instruction_set();
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    const Tensors values = op.make_inputs();
    const Tensors expected = evaluate(op, values, DType::float64);
    check_agreement(evaluate(op, values, DType::float64, scattered), expected, 1e-12);
    for (const std::string& instruction_set : cpu::instruction_sets()) {
      CAPTURE(instruction_set);
      cpu::use_instruction_set(instruction_set);
      for (const Arrange arrange : {as_given, channels_last, scattered}) {
        check_agreement(evaluate(op, values, DType::float32, arrange), expected, 1e-5);
      }
    }
    cpu::use_instruction_set(usual);
    for (const int threads : {1, 3, 7}) {
      CAPTURE(threads);
      const ThreadCount count(threads);
      check_agreement(evaluate(op, values, DType::float32), expected, 1e-5);
    }
  }
}

TEST_CASE("16-bit types are right to within a few roundings, and get gradients of their own type") {
  for (const auto& [dtype, rounding] :
       {std::pair(DType::float16, 0x1p-11), {DType::bfloat16, 0x1p-8}}) {
    for (const OpCase& op : builtin_cases()) {
      INFO(op.name());
      Tensors values = op.make_inputs();
      for (Tensor& value : values) value = as_type(value, dtype);
      const Tensors results = evaluate(op, values, dtype);
      const Tensors expected = evaluate(op, values, DType::float64);
      CHECK(relative_error(results[0], expected[0]) <= 4 * rounding);
      // A product's gradients are products too, and may come from kernels of their own.
      if (op.expression.starts_with("F.conv2d") || op.expression.starts_with("F.linear") ||
          op.expression == "a @ b")
        check_agreement(results, expected, 4 * rounding);
      for (size_t i = 1; i < results.size(); ++i) {
        CHECK((results[i].dtype() == dtype && all(isfinite(results[i])).item<bool>()));
      }
    }
  }
}

}  // namespace stretto::testing
