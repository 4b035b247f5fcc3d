#include "stretto/tasks/precision.h"

#include "core/check.h"
#include "stretto/runtime/launch.h"

namespace stretto {

std::vector<std::string> enum_names(Precision /*any*/) {
  return {"fp32", "tf32", "amp", "amp_bf16", "amp_fp16"};
}

std::string to_string(Precision precision) {
  return enum_names(precision).at(static_cast<size_t>(precision));
}

Precision resolve_precision(std::optional<Precision> wanted, Device device) {
  const Precision precision = wanted.value_or(default_precision(device));
  const bool has_bfloat16 = backend_for(device).computes_in(device, DType::bfloat16);
  if (precision == Precision::amp) return has_bfloat16 ? Precision::amp_bf16 : Precision::amp_fp16;
  require<UsageError>(precision != Precision::amp_bf16 || has_bfloat16,
                      "precision amp_bf16: {} has no bfloat16; use amp or amp_fp16", device);
  return precision;
}

std::optional<DType> narrow_type(Precision precision) {
  if (precision == Precision::amp_bf16 || precision == Precision::amp) return DType::bfloat16;
  if (precision == Precision::amp_fp16) return DType::float16;
  return std::nullopt;
}

}  // namespace stretto
