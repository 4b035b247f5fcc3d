#pragma once

#include "stretto/autograd/ops.h"
#include "testing/checks.h"
#include "workshop/evaluation.h"

namespace stretto::testing {

using kernels::Arrange, kernels::as_given, kernels::channels_last, kernels::scattered;
using kernels::as_type, kernels::builtin_cases, kernels::evaluate, kernels::OpCase;
using Args = OpCase::Args;
using Input = OpCase::Input;
using Role = OpCase::Role;
using OpCases = std::vector<OpCase>;

inline void check_agreement(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    CHECK(relative_error(actual[result], expected[result]) <= tolerance);
  }
}

}  // namespace stretto::testing
