#include "host_processors.h"

#include <algorithm>

#include "processor_limits.h"
#include "threads.h"

namespace stretto::cpu {

cpu_set_t own_processors() {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  return own;
}

// A launcher may have given each rank its own processors, or several ranks the same.
int share_processors(const std::vector<cpu_set_t>& of_each) {
  const auto ranks = static_cast<int>(of_each.size());
  const cpu_set_t own = own_processors();
  cpu_set_t used{};
  int sharers = 0;
  for (const cpu_set_t& other : of_each) {
    cpu_set_t both{};
    CPU_AND(&both, &own, &other);
    CPU_OR(&used, &used, &other);
    if (CPU_COUNT(&both) > 0) ++sharers;
  }
  const int share = sharers > 0 ? CPU_COUNT(&own) / sharers : usable_processors() / ranks;
  lower_default_thread_count(std::min(share, cgroup_quota("/").value_or(INT32_MAX) / ranks));
  return CPU_COUNT(&used);
}

}  // namespace stretto::cpu
