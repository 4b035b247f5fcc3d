#include "testing/numbers.h"

#include <cmath>

#include "stretto/autograd/ops.h"

namespace stretto::testing {

Tensor float_pattern(const Shape& shape, int64_t seed, double low, double high) {
  return to(pattern(shape, seed, low, high), DType::float32);
}

Tensor label_pattern(const Shape& shape, int64_t seed, int64_t classes) {
  return to(pattern(shape, seed, 0, static_cast<double>(classes)), DType::int64);
}

void fill_with_pattern(const std::string& name, const Tensor& parameter, int64_t seed) {
  const int64_t fan_in = parameter.numel() / parameter.size(0);
  const double bound = parameter.dim() > 1 ? std::sqrt(3 / static_cast<double>(fan_in)) : 0.25;
  const double centre = parameter.dim() == 1 && name.ends_with("weight") ? 0.75 : 0;
  copy_(parameter.detach(), pattern(parameter.shape(), seed, centre - bound, centre + bound));
}

void fill_with_patterns(const nn::Module& module) {
  int64_t seed = 0;
  for (const auto& [name, parameter] : module.named_parameters())
    fill_with_pattern(name, parameter, seed++);
}

}  // namespace stretto::testing
