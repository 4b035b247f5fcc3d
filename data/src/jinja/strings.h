#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "jinja/arguments.h"

namespace stretto::data::jinja {

/// Of the first letter.
int32_t code_of(std::string_view letter);

/// Without the letters in `which` at those ends; or if that is no string, without white space.
std::string_view stripped(std::string_view text, bool left, bool right, const Value& which = {});

/// One of Python's methods of strings. Any other is an Error that names it.
Value call_string_method(const std::string& text, const std::string& name,
                         const Arguments& arguments);

}  // namespace stretto::data::jinja
