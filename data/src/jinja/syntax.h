#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/value.h"

namespace stretto::data::jinja {

/// A part of a template. The comments list its children.
struct Node {
  enum class Kind : uint8_t {
    literal,
    variable,
    list,
    tuple,
    dictionary,   ///< Keys and values in turn.
    subscript,    ///< The object and the key.
    slice,        ///< The object, start, stop and step.
    call,         ///< The arguments of the function or macro `name`.
    method,       ///< The object, and then the arguments,
    filter,       ///< as here,
    test,         ///< and here.
    keyword,      ///< The value of the argument `name`.
    operation,    ///< The operands of the operator `name`.
    conditional,  ///< The condition, and what is taken if it holds, and if not.
    // Statements. A conditional may be one too.
    block,
    output,      ///< What is printed.
    capture,     ///< A block, whose output is its value.
    assignment,  ///< The target and the value.
    loop,        ///< The target, the values, the condition, the body, and the block for no values.
    macro,       ///< A keyword for each parameter, with its default, and then the body.
    jump,        ///< `break` or `continue`.
  };

  Kind kind{};
  std::string name{};
  std::vector<Node> children{};
  Value value{};
  int64_t line = 0;
  int depth = 0;
};

/// Throws an Error that gives the line.
Node parse(std::string_view source);

}  // namespace stretto::data::jinja
