#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "optim/flat_gradients.h"
#include "optim/flat_weights.h"
#include "stretto/core/kernels/optimizer.h"

namespace stretto::optim {

/// Parameters, their gradients and their moments, each laid end to end in one buffer.
///
/// It keeps moments for, and updates, one span of the parameters. Here that is all of them. A
/// subclass may own less, and overrides the virtual functions to work with the owners of the rest.
class FlatState {
 public:
  using Matrix = kernels::MuonStep::Matrix;
  using MatrixStep = std::function<void(const std::vector<Matrix>&)>;

  /// Moves the parameters in. `allocate` must follow.
  explicit FlatState(const std::vector<ParameterGroup>& groups);
  FlatState(const FlatState&) = delete;
  FlatState& operator=(const FlatState&) = delete;
  virtual ~FlatState() = default;

  /// Makes the gradients and `moment_count` moments, carrying over any from `previous`.
  void allocate(int moment_count, const FlatState* previous);

  /// Whether it is for these very parameters, as they are now.
  virtual bool holds(const std::vector<Tensor>& parameters) const {
    return weights_.holds(parameters);
  }

  /// Updates the owned parameters that have a gradient. `update_for` takes a group's number. In a
  /// graph, it is asked again before each replay. `narrow_weights` is optional.
  virtual void apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
                     const Tensor& narrow_weights,
                     const std::function<kernels::ParameterUpdate(size_t)>& update_for);
  /// Calls `step` with the whole of each of `matrices`, which are those parameters' and alike.
  virtual void step_matrices(const std::vector<size_t>& /*parameters*/,
                             const std::vector<Matrix>& matrices, const MatrixStep& step) const {
    step(matrices);
  }
  /// After those, makes the new values visible wherever a parameter lives.
  virtual void publish_weights() const;
  /// The same, after anything has written to the flat buffer.
  virtual void write_back_weights() const {
    weights_.write_shared([](size_t) { return true; });
  }
  /// Turns a sum over the `held` gradients into one over all, in place.
  virtual void complete_sum(const Tensor& /*sum*/) const {}
  /// Whether the parameters are divided among several owners.
  virtual bool is_sharded() const { return false; }

  const FlatLayout& layout() const { return layout_; }
  const FlatWeights& weights() const { return weights_; }
  const Tensor& steps() const { return steps_; }
  FlatGradients& gradients() const { return *gradients_; }
  /// Whether any of the parameter lies in the owned span.
  bool owns(size_t parameter) const;
  Tensor own_gradient(size_t parameter) const;
  virtual StateDict state_of(size_t parameter, const std::vector<std::string>& moment_names) const;

 protected:
  virtual FlatSpan own() const { return {0, layout_.size()}; }
  virtual std::unique_ptr<FlatGradients> make_gradients() const;
  // For all parameters, and not only the owned ones.
  virtual Tensor all_steps() const { return steps_; }
  virtual Tensor all_moments(const Tensor& own_moments) const { return own_moments; }

  Tensor own_gradients() const;

 private:
  void carry_over(const FlatState& previous);

  FlatLayout layout_;
  FlatWeights weights_;
  std::unique_ptr<FlatGradients> gradients_;
  std::array<Tensor, 3> moments_;
  Tensor steps_;  // Only the counts of the owned parameters advance.
};

}  // namespace stretto::optim
