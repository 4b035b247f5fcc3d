#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "stretto/core/kernels/optimizer.h"
#include "stretto/optim/optimizer.h"

namespace stretto::optim {

/// Parameters, their gradients and their moments, each laid end to end in one buffer.
class Optimizer::FlatState {
 public:
  /// Moves `parameters` in, with `moment_count` moments each, carrying over any from `previous`.
  FlatState(const std::vector<Tensor>& parameters, int moment_count, const FlatState* previous);

  /// Whether these very parameters still lie here. Surgery, a move or another optimizer ends that.
  bool holds(const std::vector<Tensor>& parameters) const;

  /// Updates the parameters that have a gradient. `update_for` takes a parameter's number. In a
  /// graph, it is asked again before each replay.
  void apply(const kernels::LossScaling& scaling,
             const std::function<kernels::ParameterUpdate(size_t)>& update_for) const;

  const Tensor& gradients() const { return gradients_; }
  const Tensor& weights() const { return weights_; }
  /// Zeroes the places of parameters without a gradient, which may still hold an earlier one.
  void clear_stale_gradients() const;
  StateDict state_of(size_t parameter, const std::vector<std::string>& moment_names) const;

 private:
  struct Place {
    Tensor parameter;
    Shape strides;
    int64_t offset;
  };

  static Tensor view(const Tensor& buffer, const Place& place);
  void carry_over(const FlatState& previous, size_t index) const;

  std::vector<Place> places_;
  Tensor weights_;
  Tensor gradients_;
  std::array<Tensor, 3> moments_;
  Tensor steps_;
};

}  // namespace stretto::optim
