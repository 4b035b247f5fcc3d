#include "json_text.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace stretto {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string as_utf8(std::string_view text) {
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

std::string json_number(double value) {
  const bool is_count = value == std::trunc(value) && std::abs(value) < 0x1p53;
  return is_count ? std::to_string(static_cast<int64_t>(value)) : nlohmann::json(value).dump();
}

}  // namespace stretto
