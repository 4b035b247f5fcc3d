#pragma once

#include <string_view>

#include "jinja/value.h"

namespace stretto::data::jinja {

/// For arithmetic, `~`, comparisons, `in` and `not in`.
Value apply_operator(std::string_view name, const Value& a, const Value& b);

/// Of a string or a list. What is left open is none.
Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step);

}  // namespace stretto::data::jinja
