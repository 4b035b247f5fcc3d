// Tells scripts/check-kernels which of Stretto's device functions a step launches. Each line has a
// model, whether it is deterministic, a function's address in this program, and its share of the
// bytes.

#include <dlfcn.h>

#include <iostream>
#include <map>

#include "commands/bench_subject.h"
#include "core/kernels/counting.h"
#include "stretto/core/kernel_policy.h"

namespace stretto::testing {
namespace {

void list_launches(const recipes::commands::BenchStepOptions& options, bool deterministic) {
  const KernelPolicyScope policy({.deterministic = deterministic});
  LaunchCounter counter;
  recipes::commands::BenchSubject subject(options, recipes::builtin_registry(), {counting_gpu, {}},
                                          false);
  for (int step = 0; step < 3; ++step) {
    counter.launches.clear();
    subject.step();
  }
  double total = 0;
  std::map<const void*, double> bytes;
  for (const CountedLaunch& launch : counter.launches) {
    total += static_cast<double>(launch.bytes);
    if (launch.function != nullptr) bytes[launch.function] += static_cast<double>(launch.bytes);
  }
  for (const auto& [function, moved] : bytes) {
    Dl_info place{};
    dladdr(function, &place);
    std::cout << options.model << ' ' << deterministic << ' '
              << static_cast<const char*>(function) - static_cast<const char*>(place.dli_fbase)
              << ' ' << moved / total << '\n';
  }
}

}  // namespace
}  // namespace stretto::testing

int main() {  // NOLINT(bugprone-exception-escape): an error may as well end the program.
  for (const bool deterministic : {false, true}) {
    stretto::testing::list_launches({.model = "resnet_56", .batch_size = 1024}, deterministic);
    stretto::testing::list_launches({.model = "cifar10_fast", .batch_size = 2000}, deterministic);
    stretto::testing::list_launches({.model = "bert_base", .batch_size = 64}, deterministic);
  }
}
