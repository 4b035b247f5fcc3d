#include "onnx/sizes.h"

#include <algorithm>
#include <utility>

namespace stretto::onnx {
namespace {

constexpr size_t most_factors = 3;
constexpr int64_t largest_divisor = 1024;

/// The slope and the offset, if they are integers.
std::optional<std::pair<int64_t, int64_t>> line_through(const Series& x, const Series& y) {
  const auto other = std::ranges::find_if(x, [&](int64_t value) { return value != x[0]; });
  if (other == x.end()) return std::nullopt;
  const int64_t slope = (y[other - x.begin()] - y[0]) / (*other - x[0]);
  for (size_t i = 0; i < x.size(); ++i) {
    int64_t rise = 0;
    if (__builtin_mul_overflow(slope, x[i] - x[0], &rise) || rise != y[i] - y[0])
      return std::nullopt;
  }
  return std::pair(slope, y[0] - slope * x[0]);
}

}  // namespace

bool is_fixed(const Series& series) {
  return std::ranges::count(series, series[0]) == std::ssize(series);
}

void Sizes::note(const Series& series, const Name& value, int dim) {
  if (is_fixed(series) ||
      std::ranges::count(known_, series, [](auto& one) { return one.first; }) > 0)
    return;
  // A size that follows from the inputs' lets a runtime plan ahead.
  const std::optional<Name> computed = compute(series);
  known_.emplace_back(
      series,
      computed ? *computed : graph_.add("Shape", {value}, {{"start", dim}, {"end", dim + 1}}));
}

Name Sizes::combined(const char* type, const Name& x, int64_t number, int64_t neutral) {
  return number == neutral ? x : graph_.add(type, {x, graph_.integers({number})});
}

std::optional<Name> Sizes::from_products(const Series& series, size_t count, Names& factors,
                                         const Series& product, size_t first) {
  if (factors.size() == count) {
    const auto line = line_through(product, series);
    if (!line) return std::nullopt;
    Name result = factors[0];
    for (size_t i = 1; i < count; ++i) result = graph_.add("Mul", {result, factors[i]});
    return combined("Add", combined("Mul", result, line->first, 1), line->second, 0);
  }
  for (size_t next = first; next < known_.size(); ++next) {
    Series larger = product;
    bool overflows = false;
    for (size_t i = 0; i < larger.size(); ++i)
      overflows |= __builtin_mul_overflow(product[i], known_[next].first[i], &larger[i]);
    if (overflows) continue;
    factors.push_back(known_[next].second);
    if (auto found = from_products(series, count, factors, larger, next)) return found;
    factors.pop_back();
  }
  return std::nullopt;
}

/// As (size + offset) / divisor, rounded down.
std::optional<Name> Sizes::as_quotient(const Series& series, const Series& size, const Name& name) {
  if (std::ranges::min(series) < 0 || std::ranges::max(series) > INT64_MAX / largest_divisor)
    return std::nullopt;
  for (int64_t divisor = 2; divisor <= largest_divisor; ++divisor) {
    Series shortfalls;
    for (size_t i = 0; i < size.size(); ++i) shortfalls.push_back(series[i] * divisor - size[i]);
    const auto [least, most] = std::ranges::minmax(shortfalls);
    // Either every remainder's bound has been seen, which leaves one offset, or it always divides.
    if (most - least == divisor - 1 || most == least)
      return combined("Div", combined("Add", name, most, 0), divisor, 1);
  }
  return std::nullopt;
}

std::optional<Name> Sizes::compute(const Series& series) {
  if (is_fixed(series)) return graph_.integers({series[0]});
  for (size_t count = 1; count <= most_factors; ++count) {
    Names factors;
    if (auto found = from_products(series, count, factors, Series(series.size(), 1), 0))
      return found;
  }
  for (const auto& [size, name] : known_) {
    if (auto found = as_quotient(series, size, name)) return found;
  }
  return std::nullopt;
}

}  // namespace stretto::onnx
