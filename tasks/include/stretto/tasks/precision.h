#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/device.h"
#include "stretto/core/dtype.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The forward pass and the loss run in this. Weights stay in float32.
enum class Precision : uint8_t {
  fp32,
  tf32,  ///< float32, with products on a GPU's tensor cores. The CPU computes it as fp32.
  amp,   ///< amp_bf16 where the device has bfloat16, and else amp_fp16.
  amp_bf16,
  amp_fp16,  ///< With a loss scaler.
};

std::vector<std::string> enum_names(Precision);
std::string to_string(Precision precision);

constexpr Precision default_precision(Device device) {
  return device.is_cpu() ? Precision::fp32 : Precision::amp;
}

/// What `wanted`, or else the default, comes to on `device`: never `amp`. Throws a UsageError if
/// the device cannot be used, or lacks the type.
Precision resolve_precision(std::optional<Precision> wanted, Device device);

/// What to give Autocast for a resolved precision.
std::optional<DType> narrow_type(Precision precision);

}  // namespace stretto

#pragma GCC visibility pop
