#include "stretto/kernels/op_case.h"

#include "cases/cases.h"
#include "workshop/evaluation.h"

namespace stretto::kernels {

std::string OpCase::name() const {
  std::string text = expression + " on";
  for (const Input& input : inputs) {
    text += (input.role == Role::constant ? " fixed" : " ") + to_string(input.shape);
  }
  return text;
}

std::vector<Tensor> OpCase::make_inputs() const {
  std::vector<Tensor> tensors;
  for (const Input& input : inputs) {
    const Tensor values = pattern(input.shape, std::ssize(tensors), input.low, input.high);
    tensors.push_back(input.role == Role::index ? to(floor(values), DType::int64) : values);
  }
  return tensors;
}

const OpCases& builtin_cases() {
  static const OpCases all = [] {
    OpCases cases;
    for (const auto add : case_families) add(cases);
    return cases;
  }();
  return all;
}

}  // namespace stretto::kernels
