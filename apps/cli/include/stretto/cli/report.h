#pragma once

#include <filesystem>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto::recipes {

/// Writes one HTML page, with no scripts and no other files, that overlays the runs' loss and
/// evaluation metrics against epochs and against time. Each directory holds a metrics.jsonl.
void write_report(const std::vector<std::filesystem::path>& run_directories,
                  const std::filesystem::path& output);

}  // namespace stretto::recipes

#pragma GCC visibility pop
