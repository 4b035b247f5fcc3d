#include <thread>

#include "autograd/evaluation.h"
#include "testing/checks.h"
#include "testing/golden.h"

namespace stretto::testing {

TEST_CASE("autocast gives each operation the type that PyTorch's rules for CUDA do") {
  const json golden = read_golden("autocast");
  const Autocast autocast(DType::float16);
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    REQUIRE_MESSAGE(golden.contains(op.name()), "run scripts/make-golden to add the case");
    size_t column = 0;
    for (const DType dtype : {DType::float32, DType::float16}) {
      std::string expected = golden[op.name()][column++];
      // Unlike PyTorch's, these keep their input's type.
      if (op.expression.find("layer_norm(") != std::string::npos ||
          op.expression.find("group_norm(") != std::string::npos)
        expected = to_string(dtype);
      // These read values, so the oracle could only ask the CPU, whose logsumexp is not widened.
      if (op.expression.find("D.Categorical") != std::string::npos) expected = "float32";
      const Tensors results = evaluate(op, op.make_inputs(), dtype);
      // PyTorch refuses binary_cross_entropy there, and computes it in float32 on its CPU.
      CHECK(to_string(results[0].dtype()) == (expected == "refused" ? "float32" : expected));
      for (size_t i = 1; i < results.size(); ++i) CHECK(results[i].dtype() == dtype);
    }
  }
}

TEST_CASE("autocast computes with rounded operands, and gives the master weights their gradient") {
  const Tensor x = float_pattern({2, 3, 6, 6}, 0);
  const Tensor weight = float_pattern({4, 3, 3, 3}, 1).set_requires_grad();
  const Tensor rounded = to(weight.detach(), DType::bfloat16).set_requires_grad();
  const Tensor expected = conv2d(to(x, DType::bfloat16), rounded);
  sum(expected).backward();

  const Autocast autocast(DType::bfloat16);
  for (const double passes : {1, 2}) {
    const Tensor output = conv2d(x, weight);
    sum(output).backward();
    CHECK(relative_error(output, expected) == 0);
    CHECK(weight.grad().dtype() == DType::float32);
    CHECK(relative_error(weight.grad(), rounded.grad() * passes) == 0);
  }
}

TEST_CASE("autocast is a scope of one thread, and leaves float64 alone") {
  const auto product_type = [](DType dtype) {
    return matmul(ones({2}, {dtype}), ones({2}, {dtype})).dtype();
  };
  {
    const Autocast autocast(DType::bfloat16);
    CHECK(product_type(DType::float64) == DType::float64);
    std::jthread([&] { CHECK(product_type(DType::float32) == DType::float32); }).join();
    {
      const Autocast off(std::nullopt);
      CHECK(product_type(DType::float32) == DType::float32);
    }
    CHECK(product_type(DType::float32) == DType::bfloat16);
  }
  CHECK(product_type(DType::float32) == DType::float32);
  CHECK_FAILS(Autocast(DType::int32), "Autocast", "int32");
}

}  // namespace stretto::testing
