#pragma once

#include <string>
#include <vector>

#include "commands/commands.h"

// `bench step --count`, which needs no card.
namespace stretto::recipes::commands {

/// The choices for --card.
std::vector<std::string> card_names();

/// Sends a table by kernel as a message, and returns the same as a line of JSON.
std::string report_count(const BenchStepOptions& options, const Registry& registry);

}  // namespace stretto::recipes::commands
