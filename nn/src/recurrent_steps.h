#pragma once

#include <functional>

#include "stretto/nn/recurrent.h"

// One direction of one recurrent layer, over inputs that are already projected.
namespace stretto::nn {

struct Sequences {
  Tensor projected;  ///< [T, N, gates]
  Tensor is_real;    ///< Optional, [T, N, 1]. Where it is false, the state stays.
  bool is_reverse;
};

RecurrentState lstm_step(const Tensor& projected, const RecurrentState& state,
                         const Tensor& weight);
RecurrentState gru_step(const Tensor& projected, const RecurrentState& state, const Tensor& weight,
                        const Tensor& bias);

/// Returns `h` after each step, and the last `c`.
RecurrentState run_steps(
    const std::function<RecurrentState(const Tensor&, const RecurrentState&)>& step,
    const Sequences& sequences, RecurrentState state);
RecurrentState run_lstm_steps(const Sequences& sequences, const RecurrentState& state,
                              const Tensor& weight);

RecurrentState run_gru_steps(const Sequences& sequences, const RecurrentState& state,
                             const Tensor& weight, const Tensor& bias);

}  // namespace stretto::nn
