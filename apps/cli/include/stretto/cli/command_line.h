#pragma once

#include "stretto/recipes/registry.h"

#pragma GCC visibility push(default)

namespace stretto::recipes {

/// The whole `stretto` program. Returns the exit status: 0; 2 for a wrong call or recipe; 1 for any
/// other failure; 128 + the signal, for a `train` that has saved and stopped on SIGTERM, SIGINT or
/// SIGHUP.
int run_command_line(int argc, const char* const* argv,
                     const Registry& registry = builtin_registry());

}  // namespace stretto::recipes

#pragma GCC visibility pop
