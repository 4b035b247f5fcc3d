#include "report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace stretto::recipes {
namespace {

constexpr double width = 560;
constexpr double height = 330;
constexpr double left = 58;
constexpr double right = width - 28;
constexpr double top = 12;
constexpr double bottom = height - 46;
constexpr size_t most_points = 500;
constexpr size_t most_markers = 40;
constexpr double largest_value = 1e100;  // Leaves room for arithmetic on a diverged loss.

// Okabe and Ito's colours, which people with colour blindness can tell apart.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};
constexpr std::array dashes{"none", "7 4", "2 3", "10 3 2 3"};

const char* colour_of(size_t style) { return colours.at(style % colours.size()); }

std::string stroke_of(size_t style) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="1.8" stroke-dasharray="{}")",
                     colour_of(style), dashes.at(style / colours.size() % dashes.size()));
}

/// A range widened to round numbers, and its place in the picture.
class Axis {
 public:
  Axis(double low, double high, double start, double end) : start_(start), end_(end) {
    if (high - low <= 1e-9 * std::max(std::abs(high), 1e-9)) {
      high = low + std::max(std::abs(low) / 10, 0.1);
    }
    const double rough = (high - low) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {10, 5, 2, 1}) {
      if (multiple * power >= rough) step_ = multiple * power;
    }
    first_ = std::floor(low / step_ + 1e-9);
    steps_ = std::max(1, static_cast<int>(std::ceil(high / step_ - first_ - 1e-9)));
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= steps_; ++i) values.push_back((first_ + i) * step_);
    return values;
  }
  double place(double value) const {
    return std::lerp(start_, end_, (value / step_ - first_) / steps_);
  }

 private:
  double start_;
  double end_;
  double step_ = 1;
  double first_ = 0;
  int steps_ = 1;
};

/// Averages neighbours, so that a long run makes neither a large page nor a smear.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t group = points.size() / (most_points + 1) + 1;
  std::vector<Point> result;
  for (size_t first = 0; first < points.size(); first += group) {
    const size_t count = std::min(group, points.size() - first);
    const auto share = [&](double value) {
      return std::clamp(value, -largest_value, largest_value) / static_cast<double>(count);
    };
    Point mean{0, 0};
    for (size_t i = first; i < first + count; ++i) {
      mean = {mean.x + share(points[i].x), mean.y + share(points[i].y)};
    }
    result.push_back(mean);
  }
  return result;
}

std::string grid_of(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double value : x.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
        x.place(value), top, bottom, bottom + 18, value);
  }
  for (const double value : y.ticks()) {
    svg += fmt::format(
        R"(<path d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
        y.place(value), left, right, left - 8, value);
  }
  return R"(<g class="grid">)" + svg + "</g>\n";
}

std::string line_of(const Curve& curve, const Axis& x, const Axis& y) {
  std::string places;
  std::string markers;
  for (const Point& point : curve.points) {
    places += fmt::format("{:.1f},{:.1f} ", x.place(point.x), y.place(point.y));
    if (curve.points.size() > most_markers || curve.is_faint) continue;
    markers += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"><title>{}: {:.4g} at {:.4g}</title></circle>)",
        x.place(point.x), y.place(point.y), colour_of(curve.style), escaped(curve.name), point.y,
        point.x);
  }
  return fmt::format("<polyline {}{} points=\"{}\"><title>{}</title></polyline>{}\n",
                     stroke_of(curve.style), curve.is_faint ? " opacity=\".2\"" : "", places,
                     escaped(curve.name), markers);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    result += is_special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string swatch(size_t style) {
  return fmt::format(
      R"(<svg class="swatch" viewBox="0 0 28 10" aria-hidden="true"><path d="M0 5H28" {}/></svg>)",
      stroke_of(style));
}

std::string to_svg(const Chart& chart) {
  std::vector<Curve> curves = chart.curves;
  Point low{0, std::numeric_limits<double>::max()};
  Point high{0, std::numeric_limits<double>::lowest()};
  for (Curve& curve : curves) {
    curve.points = thinned(curve.points);
    for (const Point& point : curve.points) {
      low = {std::min(low.x, point.x), std::min(low.y, point.y)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y)};
    }
  }
  const Axis x(low.x, high.x, left, right);
  const Axis y(low.y, high.y, bottom, top);
  std::string svg = fmt::format("<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">\n{}",
                                width, height, escaped(chart.title), grid_of(x, y));
  svg += fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"middle\">{}</text>\n",
                     (left + right) / 2, height - 6, escaped(chart.x_label));
  for (const Curve& curve : curves) svg += line_of(curve, x, y);
  return svg + "</svg>";
}

}  // namespace stretto::recipes
