#include "threads.h"

#include <algorithm>

#include "processor_limits.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {

TEST_CASE("the tightest quota of either cgroup version counts") {
  const TempDir root;
  CHECK(!cpu::cgroup_quota(root.path()));
  SUBCASE("version 2") {
    root.write("proc/self/cgroup", "0::/jobs/ours\n");
    root.write("sys/fs/cgroup/jobs/ours/cpu.max", "max 100000\n");
    CHECK(!cpu::cgroup_quota(root.path()));
    root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
    root.write("sys/fs/cgroup/jobs/cpu.max", "350000 100000\n");
    CHECK(cpu::cgroup_quota(root.path()) == 3);
  }
  SUBCASE("version 1") {
    root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/ours\n");
    for (const std::string group : {"", "ours/", "other/"}) {
      root.write("sys/fs/cgroup/cpu/" + group + "cpu.cfs_period_us", "100000\n");
    }
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    root.write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "200000\n");
    CHECK(!cpu::cgroup_quota(root.path()));
    root.write("sys/fs/cgroup/cpu/ours/cpu.cfs_quota_us", "50000\n");
    CHECK(cpu::cgroup_quota(root.path()) == 1);
  }
}

TEST_CASE("parallel work covers each item once, and an exception reaches the caller") {
  const ThreadCount threads(7);
  std::vector<int> visits(100);
  cpu::parallel_for(100, 1'000'000, [&](int64_t i) { ++visits[i]; });
  CHECK(std::ranges::count(visits, 1) == 100);
  CHECK_FAILS(cpu::parallel_for(100, 1'000'000,
                                [](int64_t i) {
                                  if (i == 99) throw Error("the last");
                                }),
              "the last");
  CHECK_REFUSED(set_num_threads(0), "thread count", "0");
}

}  // namespace stretto::testing
