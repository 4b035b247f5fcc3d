#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace stretto {

/// What a GPU's kernels may trade for speed. The CPU's are always exact and repeatable.
struct KernelPolicy {
  bool tf32 = false;           ///< Round the operands of float32 products to 11 bits.
  bool deterministic = false;  ///< Use only kernels that give the same bits every time.
  /// Time the candidates for each new shape of convolution, instead of trusting a heuristic. Not
  /// while `deterministic`, as the winner varies.
  bool autotune = false;
  int64_t workspace_bytes = int64_t{1} << 30;  ///< The most scratch memory for one convolution.

  friend bool operator==(const KernelPolicy&, const KernelPolicy&) = default;
};

/// The calling thread's.
const KernelPolicy& kernel_policy();

/// Sets the calling thread's policy, until the end of the scope.
class KernelPolicyScope {
 public:
  explicit KernelPolicyScope(const KernelPolicy& policy);
  KernelPolicyScope(const KernelPolicyScope&) = delete;
  KernelPolicyScope& operator=(const KernelPolicyScope&) = delete;
  ~KernelPolicyScope();

 private:
  KernelPolicy previous_;
};

}  // namespace stretto

#pragma GCC visibility pop
