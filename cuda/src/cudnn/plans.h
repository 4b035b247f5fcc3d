#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cudnn/api.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/tensor.h"

namespace stretto::cuda::cudnn {

/// What we promise cuDNN of every tensor.
inline constexpr int64_t alignment_bytes = 16;

struct Plan {
  Descriptor descriptor;
  int64_t workspace_bytes;
  bool uses_tensor_cores;
  bool is_deterministic;
};

/// What to plan for: the GPU of a handle, or one that is only described.
struct Target {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> description{};

  /// From cuDNN's JSON for a device's properties.
  static Target described_by(const std::string& json);
};

/// An operation's tensors have the ids 1, 2, 3 and so on. It is not yet finalized.
Descriptor describe_tensor(int64_t id, const Shape& shape, const Shape& strides, DType dtype);
cudnnDataType_t data_type(DType dtype);

/// From one to `most` plans that the policy allows, the likeliest to be fast first. Throws a
/// Refusal if there is none.
std::vector<Plan> make_plans(const Descriptor& operation, DType dtype, const Target& target,
                             const KernelPolicy& policy, size_t most);

/// What a plan is executed with: the address of each tensor, by id.
Descriptor describe_arguments(const std::vector<const void*>& addresses, const Tensor& workspace);

}  // namespace stretto::cuda::cudnn
