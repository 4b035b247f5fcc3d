#include "workshop/evaluation.h"

#include <cmath>

#include "stretto/autograd/ops.h"

namespace stretto::kernels {

Tensor pattern(const Shape& shape, int64_t seed, double low, double high) {
  Tensor result = Tensor::on_host(shape, DType::float64);
  auto* values = result.mutable_data<double>();
  for (int64_t i = 0, count = result.numel(); i < count; ++i) {
    auto hash = static_cast<uint32_t>(i + 1 + seed * 1'000'003);
    for (int round = 0; round < 3; ++round) hash = (hash ^ (hash >> 15U)) * 2'654'435'761U;
    values[i] = static_cast<float>(low + (high - low) * (hash >> 8U) * 0x1p-24);
  }
  return result;
}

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
  const GradMode recording(true);
  Tensors inputs;
  Tensors variables;
  for (size_t i = 0; i < values.size(); ++i) {
    inputs.push_back(arrange(to(as_type(values[i], dtype), device)).detach());
    if (op.inputs[i].role == OpCase::Role::variable)
      variables.push_back(inputs.back().set_requires_grad());
  }
  const Tensor output = op.run(inputs);
  Tensors results{output.detach()};
  if (!is_floating(output.dtype()) || variables.empty()) return results;
  output.backward({.gradient = arrange(
                       to(to(pattern(output.shape(), cotangent_seed), output.dtype()), device))});
  for (const Tensor& variable : variables)
    results.push_back(variable.grad().defined() ? variable.grad() : zeros_like(variable));
  return results;
}

}  // namespace stretto::kernels
