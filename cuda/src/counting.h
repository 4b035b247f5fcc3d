#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/kernels/counting.h"
#include "core/kernels/work.h"

namespace stretto::cuda {

/// Whether work for `device` is to be counted instead of being done.
inline bool is_counting(Device device) { return device == counting_gpu; }

/// The name of a launch, and the work that it counts as.
class Label {
 public:
  /// For a launch that does all of a kernel's work.
  template <class Kernel>
    requires requires { Kernel::name; }
  Label(const Kernel& kernel) : name_(Kernel::name) {
    if (LaunchCounter::current != nullptr) measure(&kernel);
  }
  /// For one that passes once over each of `tensors`.
  Label(const char* name, std::initializer_list<Tensor> tensors = {}, double flops = 0);

  const char* name() const { return name_; }
  /// For a launch that does as much for each of `count` items.
  Label times(int64_t count) const {
    Label all = *this;
    all.bytes_ *= count;
    all.flops_ *= static_cast<double>(count);
    return all;
  }

  void count_kernel(const void* function) const;
  void count_call_of(const char* library) const;

 private:
  void measure(const void* kernel);

  const char* name_;
  int64_t bytes_ = 0;
  double flops_ = 0;
};

}  // namespace stretto::cuda
