#pragma once

#include <string>

#include "stretto/trainer/state.h"

namespace stretto {

/// See State::output_path.
std::string fill_placeholders(const std::string& pattern, const State& state);
/// A shell pattern, for FNM_EXTMATCH, that matches what that gives at any time.
std::string glob_for(const std::string& pattern, const State& state);

}  // namespace stretto
