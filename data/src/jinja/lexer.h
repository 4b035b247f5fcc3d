#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::data::jinja {

struct Token {
  /// A `mark` is an operator or a bracket, or one of {{, }}, {% and %}.
  enum class Kind : uint8_t { text, name, string, number, mark, end };

  Kind kind;
  std::string text;
  int64_t line;
};

/// With Jinja's `trim_blocks` and `lstrip_blocks`. The last token is the end.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace stretto::data::jinja
