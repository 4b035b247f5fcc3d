#include <cmath>

#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("types promote as in PyTorch") {
  const auto of = [](DType dtype, const Shape& shape = {2}) {
    return ones(shape, {.dtype = dtype});
  };
  CHECK((of(DType::int32) + of(DType::int64)).dtype() == DType::int64);
  CHECK((of(DType::int64) * of(DType::float16)).dtype() == DType::float16);
  CHECK((of(DType::float16) + of(DType::bfloat16)).dtype() == DType::float32);
  CHECK((of(DType::uint8) + 3).dtype() == DType::uint8);
  CHECK((of(DType::boolean) + 3).dtype() == DType::int64);
  CHECK((of(DType::int32) * 0.5).dtype() == DType::float32);
  CHECK((of(DType::float32) * of(DType::float64, {})).dtype() == DType::float32);
  CHECK((arange(3) / 2).to_vector() == Floats{0, 0.5, 1});
  CHECK(sum(of(DType::uint8, {300})).item() == 300);
  CHECK((full({1}, 0x1p-10, {.dtype = DType::float16}) * 65536).item() == 64);
  CHECK((tensor<int64_t>({(int64_t{1} << 60) + 1}) + 1).item<int64_t>() == (int64_t{1} << 60) + 2);
  CHECK(clamp(arange(3), 0.5, 1.5).to_vector() == Floats{0.5, 1, 1.5});
  CHECK(var(to(pattern({70'000}, 0, -3, 3), DType::float16)).item() ==
        doctest::Approx(3).epsilon(0.01));
  CHECK(logsumexp(of(DType::float16, {70'000})).item() == doctest::Approx(12.156).epsilon(0.001));
  CHECK_MENTIONS(to_string(tensor<int64_t>({INT64_MAX})), "9223372036854775807");
  CHECK((of(DType::uint8) < 256).to_vector() == Floats{1, 1});
}

TEST_CASE("views share memory, and reshape copies only when it must") {
  const Tensor x = reshape(to(arange(24), DType::float32), {2, 3, 4});
  fill_(select(permute(x, {2, 0, 1}), 0, 1), -1);
  CHECK(select(select(x, 0, 1), 0, 2).to_vector() == Floats{20, -1, 22, 23});
  CHECK(reshape(slice(x, 2, 0, 4, 2), {4, 3}).storage() == x.storage());
  CHECK(reshape(transpose(x, 0, 2), {2, 2, 3, 2}).storage() == x.storage());
  CHECK(flatten(transpose(x)).storage() != x.storage());
  CHECK((contiguous(ones({2, 3, 4, 5}), Layout::channels_last) + 1)
            .is_contiguous(Layout::channels_last));
}

TEST_CASE("in-place operations are right when their operands overlap") {
  const Tensor x = arange(5);
  slice(x, 0, 1, 5) += slice(x, 0, 0, 4);
  CHECK(x.to_vector() == Floats{0, 1, 3, 5, 7});
  const Tensor square = reshape(arange(4), {2, 2});
  copy_(square, transpose(square));
  CHECK(square.to_vector() == Floats{0, 2, 1, 3});
  CHECK_FAILS(expand(ones({1}), {3}) += 1, "share memory");
  CHECK_FAILS(x += 0.5, "float32", "int64");
}

TEST_CASE("empty tensors pass through") {
  const Tensor none = zeros({0, 3}).set_requires_grad();
  CHECK(sum(relu(none) * 2).item() == 0);
  CHECK(sum(none, 0).to_vector() == Floats{0, 0, 0});
  CHECK(matmul(transpose(none), none).to_vector() == Floats(9, 0));
  CHECK(concatenate({none, ones({1, 3})}).shape() == Shape{1, 3});
  sum(softmax(none, 1)).backward();
  CHECK(none.grad().shape() == Shape{0, 3});
  CHECK_FAILS(max(none), "max", "[0, 3]");
}

TEST_CASE("extreme values stay finite, and a NaN is never hidden") {
  const Tensor logits = tensor({1000.0F, -1000.0F, -INFINITY}, {1, 3});
  CHECK(softmax(logits, 1).to_vector() == Floats{1, 0, 0});
  CHECK(logsumexp(logits).item() == 1000);
  CHECK(cross_entropy(logits, tensor<int64_t>({1})).item() == 2000);
  CHECK(binary_cross_entropy_with_logits(tensor({-200.0F}), ones({1})).item() == 200);
  const Tensor certain = tensor({0.0F, 1.0F}).set_requires_grad();
  const Tensor loss = binary_cross_entropy(certain, ones({2}), Reduction::sum);
  loss.backward();
  CHECK(loss.item() == 100);
  CHECK(all(isfinite(certain.grad())).item<bool>());

  const Tensor spoiled = tensor({1.0F, NAN, 3.0F, 2.0F}, {1, 1, 2, 2});
  const BatchNormArguments identity{
      .running_mean = zeros({1}), .running_var = ones({1}), .training = false};
  for (const Tensor& result :
       {relu(spoiled), max(spoiled), min(spoiled), maximum(spoiled, 0), clamp(spoiled, 0, 1),
        max_pool2d(spoiled, {}),
        conv_chain(spoiled, {{.norm = identity, .activation = ChainActivation::relu}})}) {
    CHECK(std::isnan(sum(result).item()));
  }
}

TEST_CASE("ties share the gradient of a maximum") {
  const Tensor x = tensor({2.0F, 1.0F, 2.0F}).set_requires_grad();
  (max(x) + sum(maximum(x, 1))).backward();
  CHECK(x.grad().to_vector() == Floats{1.5, 0.5, 1.5});
}

TEST_CASE("dropout keeps its share, rescales, and passes gradients through the same mask") {
  seed_all(1);
  const Tensor x = ones({8, 5, 25, 25}).set_requires_grad();
  const Tensor y = dropout(x, 0.75);
  CHECK(mean(to(y == 0, DType::float32)).item() == doctest::Approx(0.75).epsilon(0.01));
  CHECK(max(y).item() == 4);
  sum(y).backward();
  CHECK(relative_error(x.grad(), y) == 0);
  CHECK(relative_error(dropout(x, 0.75), y) > 0.5);
  seed_all(1);
  CHECK(relative_error(dropout(contiguous(x, Layout::channels_last), 0.75), y) == 0);
  CHECK(dropout(x, 0.75, false).is(x));
  CHECK(sum(dropout(x, 1)).item() == 0);
}

TEST_CASE("wrong arguments name the operation and the values") {
  const Tensor matrix = ones({2, 3});
  const Tensor images = ones({1, 3, 4, 4});
  CHECK_FAILS(matrix + ones({4}), "add", "[2, 3]", "[4]");
  CHECK_FAILS(matmul(matrix, matrix), "matmul", "[2, 3]");
  CHECK_FAILS(matmul(matrix, ones({3}, {.dtype = DType::float64})), "matmul", "float32", "float64");
  CHECK_FAILS(linear(matrix, ones({5, 4})), "linear", "[2, 3]", "[5, 4]");
  CHECK_FAILS(reshape(matrix, {4, -1}), "reshape", "[2, 3]", "[4, -1]");
  CHECK_FAILS(reshape(matrix, {-1, -1}), "reshape", "[-1, -1]");
  CHECK_FAILS(permute(matrix, {0, 0}), "permute", "[0, 0]");
  CHECK_FAILS(expand(matrix, {4, 3}), "expand", "[4, 3]");
  CHECK_FAILS(sum(matrix, 2), "sum", "dimension 2");
  CHECK_FAILS(sum(matrix, {1, -1}), "sum", "twice");
  CHECK_FAILS(select(matrix, 1, 3), "select", "index 3");
  CHECK_FAILS(concatenate({matrix, ones({2, 4})}), "concatenate", "[2, 4]");
  CHECK_FAILS(pad(matrix, {3, 0}, {.mode = PadMode::reflect}), "pad", "too short");
  CHECK_FAILS(index_select(matrix, 1, tensor<int64_t>({3})), "index 3", "size 3");
  CHECK_FAILS(gather(matrix, 1, full({2, 1}, -1, {.dtype = DType::int64})), "gather", "index -1");
  CHECK_FAILS(one_hot(tensor<int64_t>({12}), 10), "one_hot", "10 classes", "12");
  CHECK_FAILS(conv2d(images, ones({8, 4, 3, 3})), "conv2d", "[1, 3, 4, 4]", "[8, 4, 3, 3]");
  CHECK_FAILS(conv2d(images, ones({8, 3, 5, 5})), "conv2d", "smaller");
  CHECK_FAILS(conv2d(images, ones({8, 3, 1, 1}), {}, {.stride = 0}), "conv2d", "stride", "0x0");
  CHECK_FAILS(conv_chain(images, {{}}, matrix), "conv_chain", "[2, 3]");
  CHECK_FAILS(conv_chain(images, {{.conv_bias = ones({3})}}), "no convolution");
  CHECK_FAILS(conv_chain(images, {{.conv_weight = ones({5, 3, 1, 1}), .conv_bias = ones({3})}}),
              "5 channels", "[3]");
  CHECK_FAILS(conv_chain(images, {{}, {.shortcut = 3}}), "stage 1", "0 to 2", "not 3");
  CHECK_FAILS(conv_chain(images, {{.shortcut = 1}, {.shortcut = 2}}), "stage 1", "last addition");
  CHECK_FAILS(conv_chain(images, {{.residual = images, .shortcut = 1}}), "both");
  CHECK_FAILS(conv_chain(images, {{.shortcut = 1}}, images), "already has something to add");
  CHECK_FAILS(conv_chain(images, {{.conv_weight = ones({5, 3, 1, 1}), .shortcut = 1}}),
              "[1, 3, 4, 4]", "[1, 5, 4, 4]");
  CHECK_FAILS(batch_norm(images, {.weight = ones({4})}), "batch_norm", "3 channels", "[4]");
  CHECK_FAILS(batch_norm(images, {.num_batches_tracked = arange(0)}), "num_batches_tracked");
  CHECK_FAILS(batch_norm(images, {.eps = -5}), "eps", "-5");
  CHECK_FAILS(batch_norm(ones({1, 3}), {}), "batch_norm", "more than one value");
  CHECK_FAILS(max_pool2d(images, {.kernel_size = 5}), "max_pool2d", "5x5");
  CHECK_FAILS(interpolate(images, {}), "interpolate", "size or a scale");
  CHECK_FAILS(cross_entropy(matrix, tensor<int64_t>({0, 3})), "cross_entropy", "target 1",
              "label 3", "3 classes");
  CHECK_FAILS(cross_entropy(matrix, ones({2})), "cross_entropy", "float32", "[2]");
  CHECK_FAILS(mse_loss(ones({3, 1}), ones({3})), "mse_loss", "[3, 1]", "[3]");
  CHECK_FAILS(relu(Tensor()), "undefined");
}

}  // namespace stretto::testing
