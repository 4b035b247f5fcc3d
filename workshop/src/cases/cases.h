#pragma once

#include <vector>

#include "stretto/autograd/ops.h"
#include "stretto/kernels/op_case.h"

namespace stretto::kernels {

using Args = OpCase::Args;
using Input = OpCase::Input;
using Role = OpCase::Role;
using OpCases = std::vector<OpCase>;

void add_elementwise_cases(OpCases& cases);
void add_structural_cases(OpCases& cases);
void add_image_cases(OpCases& cases);
void add_sequence_cases(OpCases& cases);

}  // namespace stretto::kernels
