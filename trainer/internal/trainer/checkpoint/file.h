#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tasks/checkpoint_file.h"

// Patterns for the parts of a checkpoint, as load_ignore_keys and save_ignore_keys have them.
namespace stretto {

/// Whether a shell pattern matches `path` or a part that holds it. The pattern may start with
/// Composer's "state/", and need not start with "model/".
bool matches_key(const std::string& pattern, const std::string& path);

/// Returns the patterns that matched nothing. What makes it a checkpoint is never dropped.
std::vector<std::string> drop_keys(Checkpoint& checkpoint,
                                   const std::vector<std::string>& patterns);

}  // namespace stretto
