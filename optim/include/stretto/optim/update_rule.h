#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stretto/core/options.h"

#pragma GCC visibility push(default)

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

struct RadamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;

  std::vector<Option> describe();
};

struct RmspropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;

  std::vector<Option> describe();
};

/// Muon (Jordan et al., 2024) follows the nearest orthogonal matrix to the momentum. It is for the
/// weights of hidden layers; biases and heads belong in a group with another rule.
struct MuonOptions {
  double lr = 0.02;
  double momentum = 0.95;
  bool nesterov = true;
  double weight_decay = 0;
  int64_t ns_steps = 5;
  bool normalize_weights = false;
  bool in_bfloat16 = true;

  std::vector<Option> describe();
};

using SgdOptions = BasicSgdOptions<Decay::l2>;
using DecoupledSgdwOptions = BasicSgdOptions<Decay::decoupled>;
using AdamOptions = BasicAdamOptions<Decay::l2>;
using AdamwOptions = BasicAdamOptions<Decay::by_rate>;
using DecoupledAdamwOptions = BasicAdamOptions<Decay::decoupled>;

/// How a group of parameters follows its gradients. Each kind of options converts to one.
class UpdateRule {
 public:
  UpdateRule() : UpdateRule(DecoupledSgdwOptions{}) {}
  template <Decay Kind>
  UpdateRule(const BasicSgdOptions<Kind>& options);
  template <Decay Kind>
  UpdateRule(const BasicAdamOptions<Kind>& options);

  UpdateRule(const RadamOptions& options);
  UpdateRule(const RmspropOptions& options);
  UpdateRule(const MuonOptions& options);

  /// The class in Composer or PyTorch: "DecoupledSGDW", "RAdam".
  const std::string& name() const;
  /// The options that it was made from, as text.
  const std::map<std::string, std::string>& settings() const;
  /// The rate before any schedule.
  double initial_lr() const;
  /// Whether it updates each element by itself. Muon needs whole matrices.
  bool is_elementwise() const { return muon() == nullptr; }
  /// PyTorch's name for what it keeps in each of the kernel's moments; empty for an unused one.
  const std::vector<std::string>& moment_names() const;

 private:
  friend class Optimizer;
  struct Description;

  kernels::ParameterUpdate update_at(double lr) const;
  /// Null for the rules that the kernel does alone. For this one it only keeps the momentum.
  const MuonOptions* muon() const;

  std::shared_ptr<const Description> description_;
};

}  // namespace stretto::optim

#pragma GCC visibility pop
