#include "muon.h"

#include <algorithm>
#include <cmath>

#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::optim {
namespace {

Tensor frobenius_norm(const Tensor& x) {
  return sqrt(sum(square(to(x, promote(x.dtype(), DType::float32)))));
}

/// Pushes the singular values toward 1. The coefficients give up convergence for a fast start, so
/// they end between about 0.7 and 1.2.
Tensor orthogonalized(const Tensor& matrix, int64_t steps, DType dtype) {
  if (matrix.size(0) > matrix.size(1))
    return transpose(orthogonalized(transpose(matrix), steps, dtype));
  Tensor x = to(matrix / (frobenius_norm(matrix) + 1e-7), dtype);
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor gram = matmul(x, transpose(x));
    x = 3.4445 * x + matmul(-4.7750 * gram + 2.0315 * matmul(gram, gram), x);
  }
  return x;
}

}  // namespace

Tensor after_muon_step(const Tensor& weight, const Tensor& gradient, const Tensor& momentum,
                       const Tensor& lr, const MuonOptions& options) {
  const Autocast off(std::nullopt);
  Tensor direction = gradient;
  if (momentum.defined())
    direction = options.nesterov ? direction + options.momentum * momentum : momentum;
  const Tensor matrix = reshape(direction, {weight.size(0), -1});
  const bool narrows = options.in_bfloat16 &&
                       backend_for(weight.device()).computes_in(weight.device(), DType::bfloat16);
  const Tensor update =
      orthogonalized(matrix, options.ns_steps, narrows ? DType::bfloat16 : weight.dtype());

  const auto rows = static_cast<double>(matrix.size(0));
  const double tallness = std::max(1.0, rows / static_cast<double>(matrix.size(1)));
  const Tensor start = options.normalize_weights
                           ? weight * (std::sqrt(rows) / maximum(frobenius_norm(weight), 1e-12))
                           : weight;
  return start - reshape(to(update, weight.dtype()), weight.shape()) * (lr * std::sqrt(tallness));
}

}  // namespace stretto::optim
