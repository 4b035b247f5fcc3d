#include "gradient_check.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "workshop/comparison.h"
#include "workshop/evaluation.h"

namespace stretto::kernels {
namespace {

constexpr double gradient_tolerance = 1e-5;
constexpr double step = 1e-7;
// What rounding leaves in a central difference, for each unit of the output's length.
constexpr double rounding_noise = 100 * 0x1p-53 / step;

/// Masked elements, which are infinite, count as 0.
Tensor finite_part(const Tensor& x) { return where(abs(x) < INFINITY, x, zeros_like(x)); }

double length_of(const Tensor& x) {
  return std::sqrt(sum(square(finite_part(to(x, DType::float64)))).item());
}

/// The derivative, along `direction` in one input, of the output's product with the cotangent.
double central_difference(const OpCase& op, const Tensors& values, size_t input,
                          const Tensor& direction) {
  const auto moved = [&](double distance) {
    Tensors inputs = values;
    inputs[input] = values[input] + direction * distance;
    return op.run(inputs);
  };
  const Tensor change = finite_part(moved(step)) - finite_part(moved(-step));
  return sum(change * pattern(change.shape(), cotangent_seed)).item() / (2 * step);
}

struct Direction {
  std::string name;
  Tensor unit;
};

/// Every element of a small input alone; a few of a large one, and directions that move them all.
std::vector<Direction> directions_for(const Tensor& gradient) {
  const Shape& shape = gradient.shape();
  const int64_t count = shape.numel();
  std::vector<Direction> directions{{"along a mixture of all its elements",
                                     pattern(shape, 600) / std::sqrt(static_cast<double>(count))}};
  const int64_t stride = count <= 40 ? 1 : (count - 1) / 3;
  for (int64_t i = 0; i < count; i += stride) {
    directions.push_back(
        {"at " + place_of(i, shape), reshape(to(arange(count) == i, DType::float64), shape)});
  }
  const double length = length_of(gradient);
  if (count > 40 && length > 0) directions.push_back({"along itself", gradient / length});
  return directions;
}

}  // namespace

std::optional<std::string> gradient_fault(const OpCase& op) {
  const Tensors values = op.make_inputs();
  const Tensors results = evaluate(op, values, DType::float64, scattered);
  const double noise = rounding_noise * (1 + length_of(results[0]));
  std::optional<std::string> fault;
  double worst = gradient_tolerance;
  for (size_t input = 0, result = 1; result < results.size(); ++input) {
    if (op.inputs[input].role != OpCase::Role::variable) continue;
    const Tensor& gradient = results[result];
    const double typical = length_of(gradient) / std::sqrt(static_cast<double>(gradient.numel()));
    // Errors are relative, until the derivatives are as small as this.
    const double floor = std::min(1.0, typical + noise / gradient_tolerance);
    for (const auto& [name, unit] : directions_for(gradient)) {
      const double expected = central_difference(op, values, input, unit);
      const double actual = sum(gradient * unit).item();
      const double error =
          std::abs(actual - expected) / (floor + std::max(std::abs(actual), std::abs(expected)));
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
