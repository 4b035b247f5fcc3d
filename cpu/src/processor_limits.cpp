#include "processor_limits.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "core/text.h"

namespace stretto::cpu {
namespace fs = std::filesystem;
namespace {

std::optional<int> quota_in(const fs::path& directory) {
  // "max" fails to parse and leaves the quota 0; version 1 writes -1 for the same.
  double quota = 0;
  double period = 0;
  if (std::ifstream version2(directory / "cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
    std::ifstream(directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down, because one throttled thread holds up all the others at each barrier.
  return static_cast<int>(std::clamp(std::floor(quota / period), 1.0, 1e6));
}

}  // namespace

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  const auto consider = [&](const fs::path& directory) {
    const std::optional<int> quota = quota_in(directory);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  };
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');  // Number, controllers, path.
    if (fields.size() < 3) continue;
    const bool limits_cpu = ("," + fields[1] + ",").find(",cpu,") != std::string::npos;
    if (!fields[1].empty() && !limits_cpu) continue;
    fs::path directory = root / "sys/fs/cgroup" / (limits_cpu ? "cpu" : "");
    consider(directory);
    for (const fs::path& name : fs::path(fields[2]).relative_path()) consider(directory /= name);
  }
  return tightest;
}

int usable_processors() {
  const int in_mask = omp_get_num_procs();
  return std::min(in_mask, cgroup_quota("/").value_or(in_mask));
}

void use_all_openmp_places() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  cpu_set_t all{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> processors(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &all);
  }
  sched_setaffinity(0, sizeof(all), &all);
}

}  // namespace stretto::cpu
