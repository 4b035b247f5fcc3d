#pragma once

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto::algorithms {

/// The event at which a method changes the model.
enum class ApplyAt : uint8_t { init, before_load, after_load };
std::vector<std::string> enum_names(ApplyAt);

}  // namespace stretto::algorithms

#pragma GCC visibility pop
