#pragma once

#include <CLI/CLI.hpp>

#include "commands/commands.h"

namespace stretto::recipes::commands {

/// `registry` must outlast `app`. The answer is printed as it comes.
void add_generate_command(CLI::App& app, const Registry& registry, const Print& print);

}  // namespace stretto::recipes::commands
