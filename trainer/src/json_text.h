#pragma once

#include <string>
#include <string_view>

namespace stretto {

// Both replace bytes that are not UTF-8.
std::string json_string(std::string_view text);
std::string as_utf8(std::string_view text);

/// Whole numbers have no point. JSON has nothing for one that is not finite, so that is "null".
std::string json_number(double value);

}  // namespace stretto
