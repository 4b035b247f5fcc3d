#include "testing/numbers.h"

#include <cmath>
#include <limits>

#include "stretto/autograd/ops.h"

namespace stretto::testing {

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

Tensor float_pattern(const Shape& shape, int64_t seed, double low, double high) {
  return to(pattern(shape, seed, low, high), DType::float32);
}

Tensor label_pattern(const Shape& shape, int64_t seed, int64_t classes) {
  return to(pattern(shape, seed, 0, static_cast<double>(classes)), DType::int64);
}

void fill_with_patterns(const nn::Module& module) {
  int64_t seed = 0;
  for (const auto& [name, parameter] : module.named_parameters()) {
    const int64_t fan_in = parameter.numel() / parameter.size(0);
    const double bound = parameter.dim() > 1 ? std::sqrt(3 / static_cast<double>(fan_in)) : 0.25;
    const double centre = parameter.dim() == 1 && name.ends_with("weight") ? 0.75 : 0;
    copy_(parameter.detach(), pattern(parameter.shape(), seed++, centre - bound, centre + bound));
  }
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return std::numeric_limits<double>::infinity();
  const std::vector<double> found = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    error += (found[i] - wanted[i]) * (found[i] - wanted[i]);
    size += wanted[i] * wanted[i];
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace stretto::testing
