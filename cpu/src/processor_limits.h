#pragma once

#include <filesystem>
#include <optional>

namespace stretto::cpu {

/// The tightest quota, in whole processors, on this process's control group or one above it, in
/// either version of cgroups. `root` stands for "/".
std::optional<int> cgroup_quota(const std::filesystem::path& root);

/// The processors in the affinity mask, or the quota if that is less.
int usable_processors();

}  // namespace stretto::cpu
