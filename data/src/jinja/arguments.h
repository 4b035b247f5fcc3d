#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "jinja/value.h"

namespace stretto::data::jinja {

/// Those of a call.
struct Arguments {
  /// By its place, or else by its name.
  Value get(size_t place, std::string_view name, const Value& otherwise = {}) const {
    if (place < positional.size()) return positional[place];
    for (const auto& [key, value] : named) {
      if (key == name) return value;
    }
    return otherwise;
  }

  /// All but the first `count` positional ones.
  Arguments after(size_t count) const {
    const auto skipped = static_cast<ptrdiff_t>(std::min(count, positional.size()));
    return {Items(positional.begin() + skipped, positional.end()), named};
  }

  int64_t weight() const {
    int64_t total = 0;
    for (const Value& value : positional) total += value.weight();
    for (const auto& entry : named) total += entry.second.weight();
    return total;
  }

  Items positional{};
  std::vector<std::pair<std::string, Value>> named{};
};

}  // namespace stretto::data::jinja
