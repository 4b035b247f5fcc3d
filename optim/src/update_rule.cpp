#include "stretto/optim/update_rule.h"

#include "core/check.h"
#include "core/text.h"
#include "stretto/core/kernels/optimizer.h"

namespace stretto::optim {
namespace {

Option lr_option(double& lr) {
  return {"lr", lr, "The learning rate before any schedule", {.range = Range::at_least(0)}};
}

Option decay_option(double& weight_decay, Decay kind) {
  if (kind == Decay::decoupled) {
    return {"weight_decay",
            weight_decay,
            "The share of the weights lost per step, times the schedule's factor but not the rate",
            {.range = Range::between(0, 1)}};
  }
  return {"weight_decay",
          weight_decay,
          kind == Decay::l2 ? "This much of the weights is added to the gradient"
                            : "The share of the weights lost per step, times the rate",
          {.range = Range::at_least(0)}};
}

Option betas_option(std::array<double, 2>& betas) {
  return {"betas",
          betas,
          "The decay of the gradient's mean, and of its square's",
          {.range = Range::below_one()}};
}

Option eps_option(double& eps) {
  return {"eps", eps, "Added to the denominator", {.range = Range::at_least(0)}};
}

Option momentum_option(double& momentum) {
  return {"momentum",
          momentum,
          "The share of the last direction that is kept",
          {.range = Range::between(0, 1)}};
}

template <class Options>
std::map<std::string, std::string> checked_settings(std::string_view name, Options options) {
  check_options(name, options.describe());
  std::map<std::string, std::string> settings;
  for (const Option& option : options.describe()) settings[option.name()] = join(option.get());
  return settings;
}

}  // namespace

struct UpdateRule::Description {
  std::string name;
  std::map<std::string, std::string> settings;
  std::vector<std::string> moment_names;
  Decay decay;
  double weight_decay;
  kernels::ParameterUpdate update;  ///< At the initial rate, without the decay.
  std::optional<MuonOptions> muon{};
};

template <Decay Kind>
std::vector<Option> BasicSgdOptions<Kind>::describe() {
  return {
      lr_option(lr),
      momentum_option(momentum),
      {"dampening",
       dampening,
       "The share of the gradient that momentum ignores",
       {.range = Range::between(0, 1)}},
      decay_option(weight_decay, Kind),
      {"nesterov", nesterov, "Look ahead; needs momentum and no dampening"},
  };
}

template <Decay Kind>
std::vector<Option> BasicAdamOptions<Kind>::describe() {
  return {
      lr_option(lr),
      betas_option(betas),
      eps_option(eps),
      decay_option(weight_decay, Kind),
      {"amsgrad", amsgrad, "Divide by the largest second moment so far"},
  };
}

std::vector<Option> RadamOptions::describe() {
  return {lr_option(lr), betas_option(betas), eps_option(eps),
          decay_option(weight_decay, Decay::l2)};
}

std::vector<Option> RmspropOptions::describe() {
  return {
      lr_option(lr),
      {"alpha",
       alpha,
       "The decay of the mean of the gradient's square",
       {.range = Range::below_one()}},
      eps_option(eps),
      decay_option(weight_decay, Decay::l2),
      momentum_option(momentum),
      {"centered", centered, "Divide by the gradient's deviation, not its root mean square"},
  };
}

std::vector<Option> MuonOptions::describe() {
  return {
      lr_option(lr),
      momentum_option(momentum),
      {"nesterov", nesterov, "Look ahead"},
      decay_option(weight_decay, Decay::by_rate),
      {"ns_steps",
       ns_steps,
       "Newton-Schulz iterations toward the orthogonal matrix",
       {.range = Range::between(1, 99)}},
      {"normalize_weights", normalize_weights,
       "Before each step, scale each weight so that its rows have a mean square norm of 1"},
      {"in_bfloat16", in_bfloat16, "Iterate in bfloat16, where the device has it"},
  };
}

template <Decay Kind>
UpdateRule::UpdateRule(const BasicSgdOptions<Kind>& options)
    : description_(new Description{
          Kind == Decay::decoupled ? "DecoupledSGDW" : "SGD",
          checked_settings("sgd", options),
          std::vector<std::string>(options.momentum != 0 ? 1 : 0, "momentum_buffer"),
          Kind,
          options.weight_decay,
          {.lr = options.lr,
           .beta1 = options.momentum,
           .dampening = options.dampening,
           .method = kernels::UpdateMethod::sgd,
           .nesterov = options.nesterov}}) {
  require<UsageError>(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
                      "sgd: nesterov needs momentum and no dampening, not {} and {}",
                      options.momentum, options.dampening);
}

template <Decay Kind>
UpdateRule::UpdateRule(const BasicAdamOptions<Kind>& options)
    : description_(
          new Description{std::array{"Adam", "AdamW", "DecoupledAdamW"}[static_cast<int>(Kind)],
                          checked_settings("adam", options),
                          {"exp_avg", "exp_avg_sq", options.amsgrad ? "max_exp_avg_sq" : ""},
                          Kind,
                          options.weight_decay,
                          {.lr = options.lr,
                           .beta1 = options.betas[0],
                           .beta2 = options.betas[1],
                           .eps = options.eps,
                           .method = kernels::UpdateMethod::adam,
                           .amsgrad = options.amsgrad}}) {}

UpdateRule::UpdateRule(const RadamOptions& options)
    : description_(new Description{"RAdam",
                                   checked_settings("radam", options),
                                   {"exp_avg", "exp_avg_sq", ""},
                                   Decay::l2,
                                   options.weight_decay,
                                   {.lr = options.lr,
                                    .beta1 = options.betas[0],
                                    .beta2 = options.betas[1],
                                    .eps = options.eps,
                                    .method = kernels::UpdateMethod::radam}}) {}

UpdateRule::UpdateRule(const RmspropOptions& options)
    : description_(new Description{"RMSprop",
                                   checked_settings("rmsprop", options),
                                   {options.momentum != 0 ? "momentum_buffer" : "", "square_avg",
                                    options.centered ? "grad_avg" : ""},
                                   Decay::l2,
                                   options.weight_decay,
                                   {.lr = options.lr,
                                    .beta1 = options.momentum,
                                    .beta2 = options.alpha,
                                    .eps = options.eps,
                                    .method = kernels::UpdateMethod::rmsprop,
                                    .centered = options.centered}}) {}

UpdateRule::UpdateRule(const MuonOptions& options)
    : description_(new Description{
          "Muon",
          checked_settings("muon", options),
          std::vector<std::string>(options.momentum != 0 ? 1 : 0, "momentum_buffer"),
          Decay::by_rate,
          options.weight_decay,
          {.lr = options.lr, .beta1 = options.momentum, .method = kernels::UpdateMethod::sgd},
          options}) {}

const MuonOptions* UpdateRule::muon() const {
  const std::optional<MuonOptions>& options = description_->muon;
  return options ? &*options : nullptr;
}

const std::string& UpdateRule::name() const { return description_->name; }
const std::map<std::string, std::string>& UpdateRule::settings() const {
  return description_->settings;
}
double UpdateRule::initial_lr() const { return description_->update.lr; }
const std::vector<std::string>& UpdateRule::moment_names() const {
  return description_->moment_names;
}

kernels::ParameterUpdate UpdateRule::update_at(double lr) const {
  kernels::ParameterUpdate update = description_->update;
  const double initial = std::exchange(update.lr, lr);
  const double decay = description_->weight_decay;
  switch (description_->decay) {
    case Decay::l2: update.l2 = decay; break;
    case Decay::by_rate: update.shrink = 1 - decay * lr; break;
    case Decay::decoupled: update.shrink = 1 - decay * (initial == 0 ? 1 : lr / initial); break;
  }
  if (description_->muon) update.lr = 0;
  return update;
}

template struct BasicSgdOptions<Decay::l2>;
template struct BasicSgdOptions<Decay::decoupled>;
template struct BasicAdamOptions<Decay::l2>;
template struct BasicAdamOptions<Decay::by_rate>;
template struct BasicAdamOptions<Decay::decoupled>;
template UpdateRule::UpdateRule(const SgdOptions&);
template UpdateRule::UpdateRule(const DecoupledSgdwOptions&);
template UpdateRule::UpdateRule(const AdamOptions&);
template UpdateRule::UpdateRule(const AdamwOptions&);
template UpdateRule::UpdateRule(const DecoupledAdamwOptions&);

}  // namespace stretto::optim
