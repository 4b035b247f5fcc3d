#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace stretto {

/// What kernels may trade for speed. The CPU's are always repeatable, and heed only the last field.
struct KernelPolicy {
  bool tf32 = false;           ///< Round the operands of float32 products to 11 bits.
  bool deterministic = false;  ///< Use only kernels that give the same bits every time.
  /// Time the candidates for each new shape of convolution, instead of trusting a heuristic. Not
  /// while `deterministic`, as the winner varies.
  bool autotune = false;
  int64_t workspace_bytes = int64_t{1} << 30;  ///< The most scratch memory for one convolution.
  /// Keep each output of a convolution to the inputs under its filter, at a cost in speed.
  ///
  /// Otherwise the CPU uses Winograd's method for 3×3 filters at stride 1, and cuDNN may use that
  /// or an FFT. They mix a whole tile of inputs, 6×6 on the CPU, so rounding follows its largest
  /// value: there an output may be off by 1e-5 of that value times the sum of the filter's
  /// magnitudes. A NaN or an infinity spoils all of a tile's outputs.
  bool direct_convolution = false;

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
