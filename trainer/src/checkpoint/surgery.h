#pragma once

#include <string>
#include <vector>

#include "engine.h"

namespace stretto {

/// Saves the names and options of the algorithms that the weights depend on.
void record_surgery(const Engine& engine, const StateArchive& archive);

/// Adds and applies those of them that the engine lacks. `source` is for messages.
void repeat_surgery(Engine& engine, const StateArchive& archive,
                    const std::vector<std::string>& excluded, const std::string& source);

}  // namespace stretto
