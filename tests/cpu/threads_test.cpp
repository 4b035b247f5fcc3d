#include "threads.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "processor_limits.h"
#include "stretto/autograd/ops.h"
#include "team.h"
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

TEST_CASE("a team's seats meet at each barrier, also after its workers have slept") {
  std::atomic<int> arrivals = 0;
  std::atomic<int> early = 0;
  for (const int size : {5, 2, 3}) {
    arrivals = 0;
    cpu::team::run(size, cpu::team::Seating::all_at_once, [&](int seat) {
      for (int round = 1; round <= 20; ++round) {
        if (round == 9 && seat == 1) std::this_thread::sleep_for(std::chrono::milliseconds(10));
        ++arrivals;
        cpu::team::barrier();
        if (arrivals < round * size) ++early;
      }
    });
    CHECK((arrivals == 20 * size && early == 0));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST_CASE("oneDNN works on our team, and starts no threads of OpenMP's") {
  const ThreadCount count(3);
  const auto threads = [] {
    Strings ids;
    for (const auto& task : fs::directory_iterator("/proc/self/task")) ids.push_back(task.path());
    return ids;
  };
  std::jthread([&] {  // A new thread has neither kind of team yet.
    cpu::parallel_for(3, 1'000'000, [](int64_t) {});
    const Strings before = threads();
    const Tensor x = float_pattern({300, 300}, 0);
    const Tensor wide = to(x, DType::float64);
    CHECK(relative_error(matmul(x, x), matmul(wide, wide)) < 1e-5);
    const Tensor weight = float_pattern({8, 3, 5, 5}, 1).set_requires_grad();
    sum(conv2d(float_pattern({8, 3, 32, 32}, 2), weight)).backward();
    for (const std::string& id : threads()) CHECK(std::ranges::count(before, id) == 1);
  })
      .join();
}

}  // namespace stretto::testing
