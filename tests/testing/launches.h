#pragma once

#include <algorithm>
#include <vector>

#include "stretto/runtime/launch.h"

namespace stretto::testing {

/// Counts the CPU's launches of a kernel, and leaves them to the others.
template <class Kernel>
class Launches {
 public:
  Launches() {
    table().template add<Kernel>(
        {.name = "counter", .claims = [](const Kernel&) { return false; }});
  }
  Launches(const Launches&) = delete;
  Launches& operator=(const Launches&) = delete;
  ~Launches() { table().remove("counter", Kernel::name); }

  int64_t count() const {
    const std::vector<kernels::Usage> all = table().custom_usage();
    return std::ranges::find(all, Kernel::name, &kernels::Usage::kernel)->launches;
  }

 private:
  static kernels::Table& table() { return backend_for(Device::cpu()).kernels(); }
};

}  // namespace stretto::testing
