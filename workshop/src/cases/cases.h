#pragma once

#include <array>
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

inline constexpr std::array case_families{add_elementwise_cases, add_structural_cases,
                                          add_image_cases, add_sequence_cases};

}  // namespace stretto::kernels
