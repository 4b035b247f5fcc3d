#pragma once

#include <string>
#include <vector>

#include "trainer/engine.h"

namespace stretto {

/// Notes in the model's metadata the names and options of the algorithms that its weights depend
/// on.
void record_surgery(Engine& engine);

/// Adds and applies those of them that the engine and the model lack. `source` is for messages.
void repeat_surgery(Engine& engine, const nn::Metadata& saved,
                    const std::vector<std::string>& excluded, const std::string& source);

}  // namespace stretto
