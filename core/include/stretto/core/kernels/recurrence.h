#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// All the steps of one direction of one LSTM layer. Both kernels are optional: where nothing claims
// them, each step is launched by itself. Tensors are contiguous, with no size 0, and the four gates
// come in PyTorch's order.
namespace stretto::kernels {

struct LstmProblem {
  Tensor weight{};   ///< [4H, H]
  Tensor first_c{};  ///< [N, H]
  Tensor is_real{};  ///< Optional, boolean [T, N, 1]. Where it is false, the state stays.
  bool is_reverse = false;
  Tensor gates{};  ///< [T, N, 4H], after their activations.
  Tensor c{};      ///< [T, N, H]
};

/// Fills in the problem's `gates` and `c` too.
struct LstmSteps {
  static constexpr const char* name = "lstm_steps";
  LstmProblem problem{};
  Tensor projected{};  ///< [T, N, 4H]: what the inputs and the biases add to the gates.
  Tensor first_h{};
  Tensor h{};  ///< [T, N, H]
};

struct LstmStepsBackward {
  static constexpr const char* name = "lstm_steps_backward";
  LstmProblem problem{};
  Tensor grad_h{};
  Tensor grad_c{};  ///< [N, H]. It comes as that of the last state, and ends as that of the first.
  Tensor grad_first_h{};
  Tensor grad_projected{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
