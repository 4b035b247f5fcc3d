#include "gpu/gpu.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/graph.h"
#include "testing/checks.h"
#include "testing/numbers.h"

// cuDNN draws a mask of its own for dropout, so the CPU cannot say what the values should be.
namespace stretto::testing {

TEST_CASE(
    "in 16 bits, both passes of attention drop the same weights, and each call drops others") {
  constexpr int64_t length = 64;
  const TensorOptions narrow{DType::bfloat16, gpu};
  // With equal scores and the rows of an identity for values, the output is the mask itself.
  const Tensor flat = zeros({1, length, 1, length}, narrow);
  const Tensor identity = reshape(
      to(to(unsqueeze(arange(length), 1) == arange(length), DType::bfloat16), gpu), flat.shape());
  Tensor kept;
  Tensor kept_in_backward;
  const auto attend = [&] {
    const Tensor value = clone(identity).set_requires_grad();
    const Tensor output = attention(flat, flat, value, {.dropout = 0.25});
    output.backward({.gradient = identity});
    kept = output.detach() * length;
    kept_in_backward = transpose(value.grad(), 1, 3) * length;
  };
  const auto checked_mask = [&] {
    CHECK(relative_error(kept_in_backward, kept) < 0.02);
    CHECK(max(kept).item() == doctest::Approx(1 / 0.75).epsilon(0.02));
    CHECK(mean(to(kept == 0, DType::float32)).item() == doctest::Approx(0.25).epsilon(0.03));
    return kept.to_vector();
  };
  attend();
  const Floats first = checked_mask();
  Graph graph(gpu, attend);
  graph.replay();
  const Floats second = checked_mask();
  graph.replay();
  CHECK(first != second);
  CHECK(second != checked_mask());
}

TEST_CASE("deterministic attention gives the same gradients every time") {
  const KernelPolicyScope policy({.deterministic = true});
  const Shape shape = is_emulated() ? Shape{1, 20, 2, 8} : Shape{4, 1024, 8, 64};
  const auto gradient = [&] {
    const Tensor x = to(to(pattern(shape, 0), DType::bfloat16), gpu).set_requires_grad();
    attention(x, x, x, {.causal = true}).backward({.gradient = x.detach()});
    return x.grad().to_vector();
  };
  const Floats first = gradient();
  for (int round = 0; round < 4; ++round) CHECK((gradient() == first));
}

}  // namespace stretto::testing
