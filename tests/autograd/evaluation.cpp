#include "autograd/evaluation.h"

#include <cmath>

#include "testing/checks.h"

namespace stretto::testing {

Tensor as_given(const Tensor& x) { return x; }
Tensor channels_last(const Tensor& x) { return contiguous(x, Layout::channels_last); }

Tensor scattered(const Tensor& x) {
  Shape reversed;
  for (int dim = x.dim(); dim-- > 0;) reversed.push_back(dim);
  const Tensor gaps = full_like(permute(x, reversed), is_floating(x.dtype()) ? NAN : 1e9);
  return permute(select(stack({gaps, permute(x, reversed)}, -1), -1, 1), reversed);
}

Tensor as_type(const Tensor& x, DType dtype) { return is_floating(x.dtype()) ? to(x, dtype) : x; }

Tensors evaluate(const OpCase& op, const Tensors& values, DType dtype, Arrange arrange,
                 Device device) {
  Tensors inputs;
  Tensors variables;
  for (size_t i = 0; i < values.size(); ++i) {
    inputs.push_back(arrange(to(as_type(values[i], dtype), device)).detach());
    if (op.inputs[i].role == Role::variable) variables.push_back(inputs.back().set_requires_grad());
  }
  const Tensor output = op.run(inputs);
  Tensors results{output.detach()};
  if (!is_floating(output.dtype())) return results;
  output.backward({.gradient = arrange(
                       to(to(pattern(output.shape(), cotangent_seed), output.dtype()), device))});
  for (const Tensor& variable : variables) results.push_back(variable.grad());
  return results;
}

void check_agreement(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    CHECK(relative_error(actual[result], expected[result]) <= tolerance);
  }
}

}  // namespace stretto::testing
