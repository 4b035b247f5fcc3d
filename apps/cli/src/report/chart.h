#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::recipes {

/// `text`, safe inside an HTML element or a quoted attribute.
std::string escaped(std::string_view text);

struct Point {
  double x;
  double y;
};

struct Curve {
  size_t style;  ///< Picks the colour and the dashes.
  std::string name;
  std::vector<Point> points;
  bool is_faint = false;  ///< It lies behind a smoothed one.
};

struct Chart {
  std::string title;
  std::string x_label;
  std::vector<Curve> curves;
};

std::string to_svg(const Chart& chart);
/// A short piece of line, for a legend.
std::string swatch(size_t style);

}  // namespace stretto::recipes
