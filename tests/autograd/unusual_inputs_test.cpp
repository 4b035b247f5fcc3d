#include "autograd/unusual_inputs.h"

#include <algorithm>

#include "cpu/backend.h"
#include "stretto/core/kernel_policy.h"
#include "testing/golden.h"

namespace stretto::testing {
namespace {

bool mentions_any(const OpCase& op, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* word) { return op.expression.find(word) != std::string::npos; });
}

/// docs/from-pytorch.md says so.
bool refuses(const OpCase& op, std::string_view kind) {
  if (kind == "integer") return mentions_any(op, {"F.conv", "_pool", "D."});
  return kind != "empty" && mentions_any(op, {"D.Categorical(a"});
}

/// PyTorch's formulas subtract one infinity from another there, in other places than ours do.
bool differs(const OpCase& op, std::string_view kind) {
  return kind == "infinite" &&
         mentions_any(op, {"with_logits", "-torch.inf).to", "D.Categorical(logits"});
}

}  // namespace

TEST_CASE("NaNs, infinities, integers and empty tensors give what they give in PyTorch") {
  const json golden = read_golden("unusual_inputs");
  for_each_unusual_case([&](const OpCase& op, size_t kind, const Tensors& inputs) {
    const json& expected = golden.at(op.expression).at(kind);
    if (expected.is_null()) {
      // PyTorch refuses these. We may take them, but anything other than our own error fails here.
      message_of<Error>([&] { evaluate(op, inputs, DType::float64); });
      return;
    }
    if (refuses(op, unusual_kinds.at(kind))) {
      CHECK_FAILS(evaluate(op, inputs, DType::float64),
                  unusual_kinds.at(kind) == "integer" ? "floating-point" : "finite");
      return;
    }
    if (differs(op, unusual_kinds.at(kind))) return;
    const Tensors results = evaluate(op, inputs, DType::float64);
    CHECK(to_string(results[0].dtype()) == expected[0].get<std::string>());
    CHECK(fingerprint_error(marked(results[0]), expected[1]) <=
          (results[0].dtype() == DType::float32 ? 1e-5 : 1e-9));
    REQUIRE(results.size() + 1 == expected.size());
    for (size_t i = 1; i < results.size(); ++i) {
      if (!expected[i + 1].is_null()) CHECK(fingerprint_error(results[i], expected[i + 1]) <= 1e-9);
    }
  });
}

TEST_CASE("the vector kernels treat those as the reference does") {
  const json golden = read_golden("unusual_inputs");
  const KernelPolicyScope policy(
      {.direct_convolution = true});  // Winograd's spreads a NaN further.
  const std::string usual = cpu::instruction_set();
  for_each_unusual_case([&](const OpCase& op, size_t kind, const Tensors& inputs) {
    if (golden.at(op.expression).at(kind).is_null() || refuses(op, unusual_kinds.at(kind))) return;
    const Tensor expected = marked(evaluate(op, inputs, DType::float64)[0]);
    for (const std::string& instruction_set : cpu::instruction_sets()) {
      CAPTURE(instruction_set);
      cpu::use_instruction_set(instruction_set);
      CHECK(relative_error(marked(evaluate(op, inputs, DType::float32)[0]), expected) <= 1e-5);
    }
  });
  cpu::use_instruction_set(usual);
}

}  // namespace stretto::testing
