#include "muon.h"

#include <algorithm>
#include <cmath>

#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::optim {
namespace {

using kernels::MuonStep;

Tensor frobenius_norm(const Tensor& x) {
  return sqrt(sum(square(to(x, promote(x.dtype(), DType::float32)))));
}

/// Pushes the singular values toward 1.
Tensor orthogonalized(const Tensor& matrix, const MuonStep& k) {
  if (matrix.size(0) > matrix.size(1)) return transpose(orthogonalized(transpose(matrix), k));
  Tensor x = to(matrix / (frobenius_norm(matrix) + MuonStep::eps), k.dtype);
  for (int64_t step = 0; step < k.iterations; ++step) {
    const Tensor gram = matmul(x, transpose(x));
    x = MuonStep::a * x + matmul(MuonStep::b * gram + MuonStep::c * matmul(gram, gram), x);
  }
  return x;
}

void step_by_operations(const MuonStep::Matrix& one, const MuonStep& k) {
  const Tensor& weight = one.weight;
  Tensor direction = one.gradient;
  if (one.momentum.defined())
    direction = k.nesterov ? direction + k.momentum * one.momentum : one.momentum;
  const Tensor matrix = reshape(direction, {weight.size(0), -1});
  const Tensor update = reshape(to(orthogonalized(matrix, k), weight.dtype()), weight.shape());

  const auto rows = static_cast<double>(matrix.size(0));
  const double tallness = std::max(1.0, rows / static_cast<double>(matrix.size(1)));
  const Tensor start = k.normalize_weights
                           ? weight * (std::sqrt(rows) /
                                       maximum(frobenius_norm(weight), MuonStep::least_weight_norm))
                           : weight;
  const Tensor next = start - update * (k.lr * std::sqrt(tallness));
  copy_(weight, one.is_updated.defined() ? where(one.is_updated, next, weight) : next);
  if (one.narrow_weight.defined()) copy_(one.narrow_weight, weight);
}

}  // namespace

void step_by_muon(const std::vector<MuonStep::Matrix>& matrices, const Tensor& lr,
                  const MuonOptions& options) {
  const Autocast off(std::nullopt);
  const Device device = lr.device();
  const bool narrows =
      options.in_bfloat16 && backend_for(device).computes_in(device, DType::bfloat16);
  const MuonStep kernel{matrices,
                        lr,
                        options.momentum,
                        options.nesterov,
                        options.normalize_weights,
                        options.ns_steps,
                        narrows ? DType::bfloat16 : matrices.front().weight.dtype()};
  if (can_launch(device, kernel)) return launch(device, kernel);
  for (const MuonStep::Matrix& one : matrices) step_by_operations(one, kernel);
}

}  // namespace stretto::optim
