#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace stretto::recipes::commands {

using Json = nlohmann::ordered_json;

/// A flat object on one line, spaced for people to read.
inline std::string json_line(const Json& object) {
  const auto dump = [](const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::string text;
  for (const auto& [key, value] : object.items()) {
    text += (text.empty() ? "" : ", ") + dump(key) + ": " + dump(value);
  }
  return "{" + text + "}\n";
}

}  // namespace stretto::recipes::commands
