#include "convolution.h"

#include <algorithm>
#include <numeric>

#include "arithmetic.h"

namespace stretto::emulator {
namespace {

/// Adds the products of one input pixel, one tap of every filter, and one output pixel.
void accumulate(Convolution::Role result, const Shape& filters, int64_t groups, double* x,
                double* w, double* y) {
  const int64_t width = filters[1];
  for (int64_t k = 0; k < filters[0]; ++k, w += width * filters[2] * filters[3]) {
    double* own = x + k / (filters[0] / groups) * width;
    const double grad = y[k];
    if (result == Convolution::output) y[k] += std::transform_reduce(own, own + width, w, 0.0);
    if (result == Convolution::output) continue;
    const auto [to, from] = result == Convolution::input ? std::pair(own, w) : std::pair(w, own);
    for (int64_t c = 0; c < width; ++c) to[c] += grad * from[c];
  }
}

}  // namespace

void Convolution::compute(const std::array<Tensor, 3>& tensors) const {
  std::array<Tensor, 3> dense;
  std::array<double*, 3> data{};
  for (const Role role : {input, weight, output}) {
    dense.at(role) = widened(tensors.at(role), Layout::channels_last, rounds_to_tf32);
    data.at(role) = dense.at(role).mutable_data<double>();
  }
  std::fill_n(data.at(result), dense.at(result).numel(), 0);

  const Shape x = dense[input].shape();
  const Shape w = dense[weight].shape();
  const Shape y = dense[output].shape();
  const int64_t taps = w[2] * w[3];
  for (int64_t pixel = 0; pixel < y[0] * y[2] * y[3]; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row =
          pixel / y[3] % y[2] * stride.height - padding.height + tap / w[3] * dilation.height;
      const int64_t column =
          pixel % y[3] * stride.width - padding.width + tap % w[3] * dilation.width;
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
      accumulate(result, w, x[1] / w[1],
                 data[input] + ((pixel / y[3] / y[2] * x[2] + row) * x[3] + column) * x[1],
                 data[weight] + (flips_weight ? taps - 1 - tap : tap) * w[1],
                 data[output] + pixel * y[1]);
    }
  }
  write_blended(dense.at(result), alpha, beta, tensors.at(result));
}

}  // namespace stretto::emulator
