#include <cmath>
#include <type_traits>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"

// Calls that look right to someone who knows PyTorch must be.
namespace stretto::testing {

TEST_CASE("the mean loss of ignored labels alone is NaN, and its gradient zero") {
  const Tensor logits = float_pattern({2, 3}, 0).set_requires_grad();
  const Tensor loss = cross_entropy(logits, tensor<int64_t>({-100, -100}));
  loss.backward();
  CHECK(std::isnan(loss.item()));
  CHECK(logits.grad().to_vector() == Floats(6, 0));
}

TEST_CASE("cross-entropy keeps nothing of the logits' size but the logits") {
  const Tensor logits = zeros({100, 1000}).set_requires_grad();
  const int64_t before = memory_stats().allocated_bytes;
  const Tensor loss = cross_entropy(logits, arange(100));
  CHECK(memory_stats().allocated_bytes - before < logits.numel());
}

TEST_CASE("arange and randint give int64 unless another type is named") {
  CHECK(arange(3, {.device = Device::cpu()}).dtype() == DType::int64);
  CHECK(randint(9, {3}, {.device = Device::cpu()}).dtype() == DType::int64);
  CHECK(arange(3, {DType::float64}).dtype() == DType::float64);
  CHECK(arange(3, options_of(ones({1}))).dtype() == DType::float32);
}

TEST_CASE("a boolean or a fraction is no dimension") {
  static_assert(!std::is_convertible_v<bool, Dims> && !std::is_convertible_v<double, Dims>);
  const Tensor x = tensor<double>({0, 1, 2, 3}, {2, 2});
  CHECK(var(x, false).item() == 1.25);
  CHECK(var(x, true).item() == doctest::Approx(5.0 / 3));
  CHECK(var(x, 0).to_vector() == Floats{2, 2});
}

TEST_CASE("logsumexp of integers is computed in float32") {
  CHECK(logsumexp(tensor<uint8_t>({1, 2})).item() == doctest::Approx(2.3132617));
  CHECK(logsumexp(tensor<int32_t>({1, 2})).dtype() == DType::float32);
}

TEST_CASE("a leaf's own backward pass gives it a gradient of one") {
  const Tensor x = ones({}).set_requires_grad();
  x.backward();
  CHECK(x.grad().item() == 1);
}

TEST_CASE("a product of very many terms stays accurate, in any layout") {
  constexpr int64_t terms = 300'001;
  const Tensor x = float_pattern({1, terms}, 0, 0.1, 0.11);
  const Tensor tall = float_pattern({terms, 3}, 1, 1, 1.01);
  const auto wide = [](const Tensor& y) { return to(y, DType::float64); };
  const Tensor bias = tensor({1e4F, 2e4F, 3e4F});
  const Tensor expected = matmul(wide(x), wide(tall));
  for (const Tensor& matrix : {tall, transpose(contiguous(transpose(tall)))}) {
    CHECK(relative_error(matmul(x, matrix), expected) < 1e-5);
    CHECK(relative_error(matmul(transpose(matrix), transpose(x)), transpose(expected)) < 1e-5);
    CHECK(relative_error(linear(x, transpose(matrix), bias), expected + bias) < 1e-5);
  }
  CHECK(std::abs(matmul(full({1'000'000}, 0.1), ones({1'000'000})).item() - 1e5) < 5);
}

}  // namespace stretto::testing
