#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "stretto/core/device.h"

namespace stretto {

/// A launch that the implementation on trial has claimed.
struct TrialLaunch {
  const void* arguments;
  Stream stream;
  std::function<void()> run_candidate;
  std::function<void()> run_rival;  ///< What would have run without it; empty if nothing would.
  std::string_view rival;
};

/// While it lives, the calling thread's launches of Stretto's own kernels go to no custom
/// implementation but the one that it names, if it names one.
class KernelTrial {
 public:
  /// Is called in place of the implementation.
  using Observer = std::function<void(const TrialLaunch&)>;

  explicit KernelTrial(std::string name = {}, std::string kernel = {}, Observer observe = {})
      : name(std::move(name)),
        kernel(std::move(kernel)),
        observe(std::move(observe)),
        outer_(std::exchange(current, this)) {}
  KernelTrial(const KernelTrial&) = delete;
  KernelTrial& operator=(const KernelTrial&) = delete;
  ~KernelTrial() { current = outer_; }

  static inline thread_local const KernelTrial* current = nullptr;

  std::string name;
  std::string kernel;
  Observer observe;

 private:
  const KernelTrial* outer_;
};

}  // namespace stretto
