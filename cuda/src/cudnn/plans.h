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
  int compute_capability = 0;  ///< Such as 90.
  std::string properties{};    ///< In place of a handle: cuDNN's JSON for a device.
};

/// That JSON, for a GPU that is there.
std::string properties_of(Device device);

/// An operation's tensors have the ids 1, 2, 3 and so on. It is not yet finalized.
Descriptor describe_tensor(int64_t id, const Shape& shape, const Shape& strides, DType dtype);
cudnnDataType_t data_type(DType dtype);

/// The type of an operation's operands, and whether it is worth passing over cuDNN's first
/// suggestions for a plan on tensor cores.
struct Arithmetic {
  DType dtype;
  bool suits_tensor_cores = false;
};

/// From one to `most` plans that the policy allows, the likeliest to be fast first. Throws a
/// Refusal if there is none.
std::vector<Plan> make_plans(const Descriptor& operation, Arithmetic arithmetic,
                             const Target& target, const KernelPolicy& policy, size_t most);

/// What a plan is executed with: the address of each tensor, by id.
Descriptor describe_arguments(const std::vector<const void*>& addresses, const Tensor& workspace);

}  // namespace stretto::cuda::cudnn
