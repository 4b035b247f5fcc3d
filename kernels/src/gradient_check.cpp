#include "gradient_check.h"

#include <algorithm>
#include <cmath>

#include "comparison.h"
#include "evaluation.h"
#include "stretto/autograd/ops.h"
#include "support/check.h"

namespace stretto::kernels {
namespace {

constexpr double gradient_tolerance = 1e-5;

/// The derivative, along `direction` in one input, of the output's product with the cotangent.
double central_difference(const OpCase& op, const Tensors& values, size_t input,
                          const Tensor& direction) {
  constexpr double step = 1e-7;
  const auto moved = [&](double distance) {
    Tensors inputs = values;
    inputs[input] = values[input] + direction * distance;
    return op.run(inputs);
  };
  const Tensor change = moved(step) - moved(-step);
  return sum(change * pattern(change.shape(), cotangent_seed)).item() / (2 * step);
}

struct Direction {
  std::string name;
  Tensor unit;
};

/// Every element of a small input alone; a few of a large one, and a direction that moves them all.
std::vector<Direction> directions_for(const Shape& shape) {
  const int64_t count = shape.numel();
  std::vector<Direction> directions{{"along a mixture of all its elements",
                                     pattern(shape, 600) / std::sqrt(static_cast<double>(count))}};
  const int64_t stride = count <= 40 ? 1 : (count - 1) / 3;
  for (int64_t i = 0; i < count; i += stride) {
    directions.push_back(
        {"at " + place_of(i, shape), reshape(to(arange(count) == i, DType::float64), shape)});
  }
  return directions;
}

}  // namespace

std::optional<std::string> gradient_fault(const OpCase& op) {
  const Tensors values = op.make_inputs();
  const Tensors results = evaluate(op, values, DType::float64, scattered);
  std::optional<std::string> fault;
  double worst = gradient_tolerance;
  for (size_t input = 0, result = 1; result < results.size(); ++input) {
    if (op.inputs[input].role != OpCase::Role::variable) continue;
    for (const auto& [name, unit] : directions_for(values[input].shape())) {
      const double expected = central_difference(op, values, input, unit);
      const double actual = sum(results[result] * unit).item();
      const double error =
          std::abs(actual - expected) / (1 + std::max(std::abs(actual), std::abs(expected)));
      if (error < worst) continue;
      worst = error;
      fault = fmt::format("the gradient of {} {} is {:.7g}, but finite differences give {:.7g}",
                          static_cast<char>('a' + input), name, actual, expected);
      if (std::isnan(error)) return fault;
    }
    ++result;
  }
  return fault;
}

}  // namespace stretto::kernels
