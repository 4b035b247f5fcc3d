#pragma once

#include <filesystem>
#include <optional>

namespace stretto::cpu {

/// The tightest quota, in whole processors, on this process's control group or one above it, in
/// either version of cgroups. `root` stands for "/".
std::optional<int> cgroup_quota(const std::filesystem::path& root);

/// The processors in the affinity mask, or the quota if that is less.
int usable_processors();

/// With OMP_PROC_BIND, OpenMP binds the program's first thread to one processor, which new threads
/// inherit. This undoes that for the calling thread.
void use_all_openmp_places();

}  // namespace stretto::cpu
