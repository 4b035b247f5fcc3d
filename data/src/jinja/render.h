#pragma once

#include <string>

#include "jinja/syntax.h"

namespace stretto::data::jinja {

/// A template reads only `variables` and the clock. Its time and memory are limited, in proportion
/// to the variables. Any fault is an Error that gives the line.
std::string render(const Node& root, const Namespace& variables);

}  // namespace stretto::data::jinja
