#pragma once

#include <vector>

#include "fusion_group.h"
#include "stretto/core/kernels/fused.h"

namespace stretto {

/// The most steps that an instruction adds to a kernel, besides loads and stores.
int most_steps_for(const FunctionTrace& trace, const Instruction& instruction,
                   const Fusible& fusible);

/// The kernel's inputs and outputs are the group's, in their order.
std::vector<kernels::FusedStep> steps_for(const FunctionTrace& trace, const FusionGroup& group);

/// Whether the kernel is done with that input by the time that it writes that output.
bool may_overwrite(const std::vector<kernels::FusedStep>& steps, size_t input, size_t output);

}  // namespace stretto
