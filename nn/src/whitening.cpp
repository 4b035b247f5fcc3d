#include "stretto/nn/whitening.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

constexpr int64_t largest_patch = 256;

/// The mean of the outer products of all patches with themselves.
Tensor patch_moments(const Tensor& images, int64_t side) {
  const int64_t size = images.size(1) * side * side;
  const int64_t rows = images.size(2) - side + 1;
  const int64_t columns = images.size(3) - side + 1;
  const Tensor total = zeros({size, size}, {DType::float64});
  for (const Tensor& part :
       split(transpose(images, 0, 1), 64, 1)) {  // Longer sums would lose precision.
    std::vector<Tensor> taps;
    taps.reserve(side * side);
    for (int64_t i = 0; i < side * side; ++i)
      taps.push_back(
          slice(slice(part, 2, i / side, i / side + rows), 3, i % side, i % side + columns));
    const Tensor patches =
        to(reshape(stack(taps, 1), {size, -1}), promote(images.dtype(), DType::float32));
    total += matmul(patches, transpose(patches));
  }
  return total / (images.size(0) * rows * columns);
}

/// Jacobi's method. It leaves the eigenvalues on the diagonal of the symmetric matrix, and returns
/// the eigenvectors as rows.
std::vector<double> diagonalize(std::vector<double>& matrix, int64_t size) {
  constexpr int sweeps = 20;  // It converges quadratically, and half of these would do.
  std::vector<double> vectors(matrix.size());
  for (int64_t i = 0; i < size; ++i) vectors[i * size + i] = 1;
  for (int64_t turn = 0; turn < sweeps * size * size; ++turn) {
    const int64_t p = turn / size % size;
    const int64_t q = turn % size;
    if (p >= q || matrix[p * size + q] == 0) continue;
    const double angle =
        std::atan(2 * matrix[p * size + q] / (matrix[p * size + p] - matrix[q * size + q])) / 2;
    const auto rotate = [cosine = std::cos(angle), sine = std::sin(angle)](double& a, double& b) {
      a = cosine * a + sine * std::exchange(b, cosine * b - sine * a);
    };
    for (int64_t i = 0; i < size; ++i) rotate(matrix[p * size + i], matrix[q * size + i]);
    for (int64_t i = 0; i < size; ++i) rotate(matrix[i * size + p], matrix[i * size + q]);
    for (int64_t i = 0; i < size; ++i) rotate(vectors[p * size + i], vectors[q * size + i]);
  }
  return vectors;
}

}  // namespace

WhiteningStem::WhiteningStem(const WhiteningStemOptions& options) : eps_(options.eps) {
  const int64_t side = options.kernel_size;
  const int64_t patch = Shape{options.in_channels, side, side}.numel();
  require<UsageError>(
      patch > 0 && patch <= largest_patch && options.eps > 0,
      "whitening_stem: needs patches of 1 to {} numbers and a positive eps, not {} and {}",
      largest_patch, patch, options.eps);
  const Conv2d initial(
      {.in_channels = options.in_channels, .out_channels = 2 * patch, .kernel_size = side});
  weight_ = add_parameter("weight", initial.weight()).set_requires_grad(false);
  bias_ = add_parameter("bias", initial.bias());
  is_fitted_ = add_buffer("is_fitted", zeros({}, {DType::boolean}));
  allow_capture();
}

Tensor WhiteningStem::forward(const Tensor& x) { return stretto::conv2d(x, weight_, bias_); }

void WhiteningStem::fit(const Tensor& images) const {
  const int64_t side = weight_.size(2);
  require(images.dim() == 4 && images.size(0) > 0 && images.size(1) == weight_.size(1) &&
              std::min(images.size(2), images.size(3)) >= side,
          "whitening_stem: filters of shape {} cannot be fitted to images of shape {}",
          weight_.shape(), images.shape());
  const NoGrad no_grad;
  const Autocast off(std::nullopt);
  const int64_t size = out_channels() / 2;
  std::vector<double> moments = patch_moments(to(images, Device::cpu()), side).to_vector<double>();
  const Tensor vectors = tensor(diagonalize(moments, size), {size, size});
  const Ordered variances = sort(slice(tensor(moments), 0, 0, size * size, size + 1));
  const Tensor filters = index_select(vectors, 0, variances.indices) *
                         unsqueeze(rsqrt(relu(variances.values) + eps_), 1);
  copy_(weight_, reshape(concatenate({filters, -filters}), weight_.shape()));
  fill_(is_fitted_, 1);
}

std::shared_ptr<WhiteningStem> whitening_stem(const WhiteningStemOptions& options) {
  return std::make_shared<WhiteningStem>(options);
}

}  // namespace stretto::nn
