#pragma once

#include <filesystem>
#include <vector>

namespace stretto::kernels {

class Plugin;

/// The functions that a shared object names with STRETTO_PLUGIN. It is never unloaded, as tensors
/// and exceptions that outlive a plug-in may point into its code.
std::vector<void (*)(Plugin&)> load_entries(const std::filesystem::path& file);

}  // namespace stretto::kernels
