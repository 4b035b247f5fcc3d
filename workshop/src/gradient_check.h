#pragma once

#include <optional>
#include <string>

#include "stretto/kernels/op_case.h"

namespace stretto::kernels {

/// Compares the case's gradients with central differences, in float64 on the CPU. Says where they
/// are furthest apart, unless they agree.
std::optional<std::string> gradient_fault(const OpCase& op);

}  // namespace stretto::kernels
