#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "stretto/core/options.h"

namespace stretto::kernels {
struct ParameterUpdate;
}  // namespace stretto::kernels

namespace stretto::optim {

/// What `weight_decay` means.
enum class Decay : uint8_t {
  l2,         ///< It times the weights is added to the gradient.
  by_rate,    ///< The weights shrink by it times the learning rate.
  decoupled,  ///< The weights shrink by it times the schedule's factor, whatever the rate.
};

template <Decay Kind>
struct BasicSgdOptions {
  double lr = 0.1;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;

  std::vector<Option> describe();
};

template <Decay Kind>
struct BasicAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, Kind == Decay::decoupled ? 0.95 : 0.999};
  double eps = 1e-8;
  double weight_decay = std::array{0.0, 1e-2, 1e-5}[static_cast<int>(Kind)];
  bool amsgrad = false;

  std::vector<Option> describe();
};

using SgdOptions = BasicSgdOptions<Decay::l2>;
using DecoupledSgdwOptions = BasicSgdOptions<Decay::decoupled>;
using AdamOptions = BasicAdamOptions<Decay::l2>;
using AdamwOptions = BasicAdamOptions<Decay::by_rate>;
using DecoupledAdamwOptions = BasicAdamOptions<Decay::decoupled>;

/// How a group of parameters follows its gradients. Any of the five kinds of options converts to
/// one.
class UpdateRule {
 public:
  UpdateRule() : UpdateRule(DecoupledSgdwOptions{}) {}
  template <Decay Kind>
  UpdateRule(const BasicSgdOptions<Kind>& options);
  template <Decay Kind>
  UpdateRule(const BasicAdamOptions<Kind>& options);

  /// The rate before any schedule.
  double initial_lr() const { return lr_; }

 private:
  friend class Optimizer;

  kernels::ParameterUpdate update_at(double lr) const;

  bool is_adam_ = false;
  Decay decay_ = Decay::l2;
  double lr_ = 0;
  double weight_decay_ = 0;
  std::array<double, 2> betas_{};
  double dampening_ = 0;
  double eps_ = 0;
  bool nesterov_ = false;
  bool amsgrad_ = false;
};

}  // namespace stretto::optim
