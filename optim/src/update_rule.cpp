#include "stretto/optim/update_rule.h"

#include "stretto/core/kernels/optimizer.h"
#include "support/check.h"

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

}  // namespace

template <Decay Kind>
std::vector<Option> BasicSgdOptions<Kind>::describe() {
  return {
      lr_option(lr),
      {"momentum",
       momentum,
       "The share of the last direction that is kept",
       {.range = Range::between(0, 1)}},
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
      {"betas",
       betas,
       "The decay of the gradient's mean, and of its square's",
       {.range = Range::below_one()}},
      {"eps", eps, "Added to the denominator", {.range = Range::at_least(0)}},
      decay_option(weight_decay, Kind),
      {"amsgrad", amsgrad, "Divide by the largest second moment so far"},
  };
}

template <Decay Kind>
UpdateRule::UpdateRule(const BasicSgdOptions<Kind>& options)
    : decay_(Kind),
      lr_(options.lr),
      weight_decay_(options.weight_decay),
      betas_{options.momentum, 0},
      dampening_(options.dampening),
      nesterov_(options.nesterov) {
  checked("sgd", options);
  require<UsageError>(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
                      "sgd: nesterov needs momentum and no dampening, not {} and {}",
                      options.momentum, options.dampening);
}

template <Decay Kind>
UpdateRule::UpdateRule(const BasicAdamOptions<Kind>& options)
    : is_adam_(true),
      decay_(Kind),
      lr_(options.lr),
      weight_decay_(options.weight_decay),
      betas_(options.betas),
      eps_(options.eps),
      amsgrad_(options.amsgrad) {
  checked("adam", options);
}

kernels::ParameterUpdate UpdateRule::update_at(double lr) const {
  kernels::ParameterUpdate update{
      .lr = lr,
      .beta1 = betas_[0],
      .beta2 = betas_[1],
      .dampening = dampening_,
      .eps = eps_,
      .method = is_adam_ ? kernels::UpdateMethod::adam : kernels::UpdateMethod::sgd,
      .nesterov = nesterov_,
      .amsgrad = amsgrad_};
  switch (decay_) {
    case Decay::l2: update.l2 = weight_decay_; break;
    case Decay::by_rate: update.shrink = 1 - weight_decay_ * lr; break;
    case Decay::decoupled: update.shrink = 1 - weight_decay_ * (lr_ == 0 ? 1 : lr / lr_); break;
  }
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
