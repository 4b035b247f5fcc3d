#include <cfloat>
#include <cmath>

#include "autograd/evaluation.h"
#include "stretto/core/random.h"

namespace stretto::testing {
namespace {

/// The share of each of `classes` among the draws.
Tensor shares_of(const Tensor& draws, int64_t classes) {
  return one_hot(draws.flatten(), classes).mean(0);
}

}  // namespace

TEST_CASE("an error names the operation that was called, and the values") {
  const Tensor x = ones({2, 3});
  CHECK_FAILS(any(x, 5), "any:", "[2, 3]", "5");
  CHECK_FAILS(logsumexp(x, 5), "logsumexp:", "[2, 3]");
  CHECK_FAILS(norm(x, 2, 4), "norm:", "[2, 3]");
  CHECK_FAILS(x.std(2), "std:", "[2, 3]");
  CHECK_FAILS(x.view({4}), "view:", "[2, 3]", "[4]");
  CHECK_FAILS(x.transpose().view({6}), "view:", "reshape");
  CHECK_FAILS(x.unflatten(1, {2, -1}), "unflatten:", "[2, -1]");
  CHECK_FAILS(x.repeat({2}), "repeat:", "[2, 3]");
  CHECK_FAILS(x.masked_fill(x, 0), "masked_fill:", "float32");
  CHECK_FAILS(x.masked_fill(ones({2}) > 0, 0), "masked_fill:", "[2]", "[2, 3]");
  CHECK_FAILS(masked_scatter(x, x > 0, ones({5})), "masked_scatter:", "more elements");
  CHECK_FAILS(x & x, "operator&", "float32");
  CHECK_FAILS(arange(3) % 0, "remainder", "0");
  CHECK_FAILS(pow(arange(3), -1), "pow", "-1");
  CHECK_FAILS(arange(0, 5, -1), "arange", "-1");
  CHECK_FAILS(einsum("ij,jk", {x, x}), "einsum", "j has the sizes 3 and 2");
  CHECK_FAILS(einsum("ijk", {x}), "einsum", "ijk", "[2, 3]");
  CHECK_FAILS(einsum("ij->k", {x}), "einsum", "k must occur");
  CHECK_FAILS(einsum("ij,j", {x}), "einsum", "2 terms");
  CHECK_FAILS(einsum("i1", {x}), "einsum", "letters");
  CHECK_FAILS(conv1d(ones({1, 2, 5}), ones({3, 4, 2})), "conv1d:", "[1, 2, 5]", "[3, 4, 2]");
  CHECK_FAILS(conv_transpose2d(ones({1, 2, 3, 3}), ones({2, 2, 2, 2}), {}, {.output_padding = 1}),
              "conv_transpose2d:", "output padding of 1");
  CHECK_FAILS(grid_sample(ones({1, 1, 2, 2}), ones({1, 2, 2, 3})), "grid_sample:", "[1, 2, 2, 3]");
  CHECK_FAILS(cross_entropy(x, tensor({0, 3}), {.label_smoothing = 0.1}), "cross_entropy:", "3");
  CHECK_FAILS(ctc_loss(ones({2, 1, 3}), tensor({{1}}), tensor({3}), tensor({1})),
              "ctc_loss:", "input length");
}

TEST_CASE("edges and kinks are treated as in PyTorch") {
  CHECK(histc(tensor({0.7F, 0.9F}), 10, 0, 1).nonzero().to_vector() == Floats{7, 9});
  CHECK(histc(tensor({0.1F, 0.2F, 0.3F}), 2, 0.1, 0.3).sum().item() == 3);
  const Tensor x = zeros({1}).set_requires_grad();
  const Tensor slope = grad(huber_loss(x, zeros({1})), {x}, {.create_graph = true})[0];
  CHECK(grad(slope, {x})[0].item() == 1);
}

TEST_CASE("finfo has each type's limits") {
  CHECK((finfo(DType::float32).eps == FLT_EPSILON && finfo(DType::float32).min == -FLT_MAX));
  CHECK((finfo(DType::float64).max == DBL_MAX && finfo(DType::float64).tiny == DBL_MIN));
  CHECK((finfo(DType::float16).max == 65504 && finfo(DType::bfloat16).eps == 0x1p-7));
  CHECK_FAILS(finfo(DType::int32), "finfo", "int32");
}

TEST_CASE("CTC takes its targets padded with anything, or in one vector") {
  const Tensor frames = pattern({5, 2, 4}, 0).log_softmax(2);
  const auto loss = [&](const Tensor& targets) {
    return ctc_loss(frames, targets, tensor({5, 4}), tensor({1, 2})).item();
  };
  CHECK(loss(tensor({{3, -100}, {1, 2}})) == loss(tensor({3, 1, 2})));
  CHECK(std::isinf(ctc_loss(frames, tensor({1, 1, 2}), tensor({2, 4}), tensor({2, 1})).item()));
}

TEST_CASE("an empty batch leaves batch norm's statistics alone") {
  const BatchNormArguments norm{.running_mean = ones({2}), .running_var = ones({2})};
  CHECK(batch_norm(zeros({0, 2, 3, 3}), norm).shape() == Shape{0, 2, 3, 3});
  CHECK(concatenate({norm.running_mean, norm.running_var}).to_vector() == Floats(4, 1));
}

TEST_CASE("a scalar that asked for a gradient can start a backward pass") {
  const Tensor x = full({}, 3).set_requires_grad();
  x.backward();
  CHECK(x.grad().item() == 1);
}

TEST_CASE("samples follow their distributions") {
  seed_all(7);
  constexpr int64_t count = 20000;
  constexpr double bound = 0.015;  // Over four deviations of a share.
  const Tensor weights = tensor({0.F, 1.F, 0.F, 3.F, 4.F, 0.F});
  const auto distance = [](const Tensor& a, const Tensor& b) { return (a - b).abs().max().item(); };
  const Tensor many = shares_of(multinomial(weights, count, true), 6);
  CHECK(distance(many, weights / 8) < bound);
  CHECK(many[weights == 0].sum().item() == 0);
  const auto rows = distributions::Categorical::from_probs(weights.expand({count, 6}));
  CHECK(distance(shares_of(rows.sample(), 6), weights / 8) < bound);
  CHECK(rows.sample({2, 3}).shape() == Shape{2, 3, count});

  const Tensor pairs = multinomial(weights.expand({count, 6}), 2);
  const Tensor second = pairs.select(1, 1);
  CHECK((pairs.select(1, 0) != second).all().item<bool>());
  CHECK(distance(shares_of(pairs.select(1, 0), 6), weights / 8) < bound);
  CHECK(std::abs(shares_of(second, 6)[1].item() - (3. / 8 / 5 + 4. / 8 / 4)) < bound);
  CHECK_FAILS(multinomial(weights, 4), "fewer than 4");
  CHECK_FAILS(multinomial(-weights, 1), "multinomial", "at least 0");

  const Tensor scale = full({}, 0.5).set_requires_grad();
  const distributions::Normal normal(full({}, 3), scale);
  const Tensor draws = normal.rsample({count});
  CHECK((std::abs(draws.mean().item() - 3) < bound && std::abs(draws.std().item() - 0.5) < bound));
  CHECK(std::abs(grad(draws.std(), {scale})[0].item() - 1) < 2 * bound);
  CHECK(!normal.sample().requires_grad());
  CHECK_FAILS(distributions::Normal(scale, -scale), "scale must be positive");

  const Tensor channels = dropout2d(ones({50, 40, 2, 2}), 0.25).flatten(2);
  CHECK((channels.max(2) == channels.min(2)).all().item<bool>());
  CHECK(std::abs(channels.mean().item() - 1) < 0.06);
}

}  // namespace stretto::testing
