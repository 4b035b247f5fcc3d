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

/// Adds cases whose functions take their one to four arguments by name.
class CaseList {
 public:
  using X = const Tensor&;

  explicit CaseList(OpCases& cases, bool reads_values = false)
      : cases_(cases), reads_values_(reads_values) {}

  void operator()(const char* torch, const Input& a, Tensor (*run)(X)) const {
    cases_.push_back({torch, {a}, [run](Args x) { return run(x[0]); }, reads_values_});
  }
  void operator()(const char* torch, const Input& a, const Input& b, Tensor (*run)(X, X)) const {
    cases_.push_back({torch, {a, b}, [run](Args x) { return run(x[0], x[1]); }, reads_values_});
  }
  void operator()(const char* torch, const Input& a, const Input& b, const Input& c,
                  Tensor (*run)(X, X, X)) const {
    cases_.push_back(
        {torch, {a, b, c}, [run](Args x) { return run(x[0], x[1], x[2]); }, reads_values_});
  }
  void operator()(const char* torch, const Input& a, const Input& b, const Input& c, const Input& d,
                  Tensor (*run)(X, X, X, X)) const {
    cases_.push_back({torch,
                      {a, b, c, d},
                      [run](Args x) { return run(x[0], x[1], x[2], x[3]); },
                      reads_values_});
  }

 private:
  OpCases& cases_;
  bool reads_values_;
};

using X = CaseList::X;

inline Input integers(const Shape& shape, double low, double high) {
  return {shape, low, high, Role::index};
}

void add_elementwise_cases(OpCases& cases);
void add_structural_cases(OpCases& cases);
void add_image_cases(OpCases& cases);
void add_sequence_cases(OpCases& cases);
void add_subscript_cases(OpCases& cases);
void add_rearranging_cases(OpCases& cases);
void add_algebra_cases(OpCases& cases);
void add_layer_cases(OpCases& cases);
void add_loss_cases(OpCases& cases);

inline constexpr std::array case_families{
    add_elementwise_cases, add_structural_cases, add_image_cases,
    add_sequence_cases,    add_subscript_cases,  add_rearranging_cases,
    add_algebra_cases,     add_layer_cases,      add_loss_cases};

}  // namespace stretto::kernels
