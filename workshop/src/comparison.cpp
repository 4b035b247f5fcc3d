#include "workshop/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "stretto/core/kernel_policy.h"

namespace stretto::kernels {
namespace {

bool are_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return std::numeric_limits<double>::infinity();
  const std::vector<double> found = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::isfinite(wanted[i])) size += wanted[i] * wanted[i];
    if (!are_same(found[i], wanted[i])) error += (found[i] - wanted[i]) * (found[i] - wanted[i]);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

WorstElement::WorstElement(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> found = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double largest = 0;
  double furthest = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    if (std::isfinite(wanted[i])) largest = std::max(largest, std::abs(wanted[i]));
    if (are_same(found[i], wanted[i])) continue;
    const double distance = std::abs(found[i] - wanted[i]);
    const double rank = std::isnan(distance) ? std::numeric_limits<double>::infinity() : distance;
    if (rank <= furthest) continue;
    furthest = rank;
    worst = i;
  }
  if (furthest == 0) return;
  place = place_of(worst, expected.shape());
  this->actual = found[worst];
  this->expected = wanted[worst];
  error = furthest / largest;
}

std::string place_of(int64_t element, const Shape& shape) {
  Shape indices = strides_for(shape);
  for (int dim = 0; dim < shape.size(); ++dim) indices[dim] = element / indices[dim] % shape[dim];
  return to_string(indices);
}

double usual_tolerance(DType dtype) {
  constexpr double roundings = 4;
  if (dtype == DType::bfloat16) return roundings * 0x1p-8;
  if (dtype == DType::float16 || (dtype == DType::float32 && kernel_policy().tf32))
    return roundings * 0x1p-11;
  return dtype == DType::float64 ? 1e-12 : 1e-5;
}

}  // namespace stretto::kernels
