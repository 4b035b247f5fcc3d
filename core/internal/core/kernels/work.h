#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "stretto/core/tensor.h"

namespace stretto {

struct KernelWork {
  std::vector<Tensor> tensors{};  ///< Its large arguments, and all results; some undefined.
  double flops = 0;  ///< Counted as PyTorch does: two for each term of a product's sums.
  const char* variant = nullptr;     ///< Such as "add", for a kernel with many operations.
  std::optional<int64_t> traffic{};  ///< In bytes, unless it passes over each tensor once.

  /// What it must read or write at the least.
  int64_t bytes() const;
};

/// Those that `x` views. A broadcast view has fewer than its elements, and an undefined one none.
int64_t distinct_bytes(const Tensor& x);

/// `kernel` is the struct of arguments with that name. Nothing, for a kernel that is not Stretto's.
std::optional<KernelWork> work_of(std::string_view name, const void* kernel);
bool is_known_kernel(std::string_view name);

}  // namespace stretto
