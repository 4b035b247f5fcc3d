#pragma once

#include <optional>

#include "stretto/core/dtype.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Mixed precision on the calling thread, until the end of the scope, by PyTorch's rules for CUDA.
///
/// Convolutions and matrix products convert their operands to the 16-bit type. Operations that need
/// range or precision, such as sums, exponentials and losses, convert theirs to float32. The rest,
/// and anything in float64, are unaffected. Parameters and their gradients keep their own type.
/// Unlike PyTorch's, layer norm and group norm keep their input's type too, and compute in float32
/// within.
class Autocast {
 public:
  /// float16 or bfloat16; with nothing, it is off.
  explicit Autocast(std::optional<DType> dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> previous_;
};

std::optional<DType> autocast_type();

}  // namespace stretto

#pragma GCC visibility pop
