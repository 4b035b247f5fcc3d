#include "stretto/algorithms/stochastic_depth.h"

#include <algorithm>

#include "core/collectives.h"
#include "model_surgery.h"
#include "run_clock.h"
#include "run_origin.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/nn/residual.h"

namespace stretto::algorithms {
namespace {

class StochasticBlock : public nn::Module {
 public:
  StochasticBlock(const nn::ModulePtr& block, StochasticMethod method)
      : block_(add_module("", block)), method_(method) {
    if (method == StochasticMethod::sample)
      allow_capture();  // Skipping a block is the host's choice.
  }

  // The block's hooks see every call, whether or not its branch is dropped.
  Tensor forward(const Tensor& x) override {
    return nn::call_as(*block_, [this](const Tensor& input) { return run(*block_, input); }, x);
  }

  double rate = 0;

 private:
  Tensor run(nn::ResidualBlock& block, const Tensor& x) const {
    if (is_training() && method_ == StochasticMethod::block) {
      // Ranks that pool their statistics must run the same batch norms.
      if (of_first_rank(*SyncBatchNorm::ranks(), default_generator().uniform()) < 1 - rate)
        return block.forward(x);
      return block.has_projection() ? block.activate(block.shortcut(x)) : x;
    }
    if (rate == 0) return block.forward(x);
    const Tensor branch = block.branch(x);
    Shape per_sample{branch.size(0)};
    while (per_sample.size() < branch.dim()) per_sample.push_back(1);
    const Tensor kept =
        is_training()
            ? branch * stretto::to(rand(per_sample, {.device = x.device()}) >= rate, branch.dtype())
            : branch * (1 - rate);
    return block.activate(kept + block.shortcut(x));
  }

  nn::ChildOf<nn::ResidualBlock> block_;
  StochasticMethod method_;
};

bool is_target(const nn::Module* layer, TargetBlock target) {
  if (target == TargetBlock::bottleneck)
    return dynamic_cast<const nn::Bottleneck*>(layer) != nullptr;
  if (target == TargetBlock::basic_block)
    return dynamic_cast<const nn::BasicBlock*>(layer) != nullptr;
  return dynamic_cast<const nn::ResidualBlock*>(layer) != nullptr;
}

/// Returns how many blocks there are.
int64_t set_drop_rates(const nn::Module& model, double rate, DropDistribution distribution) {
  const std::vector<StochasticBlock*> blocks = layers_of<StochasticBlock>(model);
  for (size_t i = 0; i < blocks.size(); ++i)
    blocks[i]->rate = distribution == DropDistribution::linear
                          ? static_cast<double>(i + 1) / static_cast<double>(blocks.size()) * rate
                          : rate;
  return std::ssize(blocks);
}

StochasticDepthOptions checked_depth_options(const StochasticDepthOptions& options) {
  require<UsageError>(
      options.stochastic_method == StochasticMethod::block || options.drop_warmup.value() == 0,
      "stochastic_depth: drop_warmup needs the method block");
  return checked("stochastic_depth", options);
}

class StochasticDepth : public Algorithm {
 public:
  explicit StochasticDepth(const StochasticDepthOptions& options)
      : options_(checked_depth_options(options)) {}

  bool uses(Event event) const override {
    return event == Event::init || (options_.drop_warmup.value() > 0 &&
                                    (event == Event::after_load || event == Event::batch_start));
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }
  void persist(const StateArchive& archive) override {
    archive.keep("drop_rate", rate_);
    if (origin_.persist(archive)) by_epochs_ = true;
  }

  void apply(Event event, State& state, Logger& logger) override {
    if (event == Event::init) {
      logger.log_hyperparameters(
          {{"stochastic_depth/num_stochastic_layers",
            std::to_string(apply_stochastic_depth(*state.model, options_))}});
      return;
    }
    if (event == Event::batch_start) {
      rate_ = options_.drop_rate *
              std::min(1.0, share_done(state, by_epochs_) / options_.drop_warmup.value());
      logger.log_metrics({{"stochastic_depth/drop_rate", rate_}});
    }
    set_drop_rates(*state.model, rate_, options_.drop_distribution);
  }

 private:
  StochasticDepthOptions options_;
  double rate_ = options_.drop_rate;
  // Apart from the options, which are compared with those in the weights before any state is
  // loaded.
  bool by_epochs_ = options_.whole_epochs;
  RunOrigin origin_;
};

}  // namespace

std::vector<std::string> enum_names(TargetBlock /*any*/) {
  return {"all", "ResNetBottleneck", "ResNetBasicBlock"};
}
std::vector<std::string> enum_names(StochasticMethod /*any*/) { return {"block", "sample"}; }
std::vector<std::string> enum_names(DropDistribution /*any*/) { return {"linear", "uniform"}; }

std::vector<Option> StochasticDepthOptions::describe() {
  return {{"target_layer_name",
           target_layer_name,
           "Which residual blocks",
           {.spellings = {{"bottleneck", "ResNetBottleneck"}, {"basicblock", "ResNetBasicBlock"}}}},
          {"stochastic_method", stochastic_method,
           "block skips a branch for the whole batch; sample computes it, and zeroes it for some "
           "samples"},
          {"drop_rate",
           drop_rate,
           "The chance that a branch is dropped",
           {.range = Range::between(0, 1)}},
          {"drop_distribution", drop_distribution,
           "linear rises from block to block, and reaches drop_rate at the last"},
          {"drop_warmup",
           drop_warmup,
           "With block, raise the rate from 0 over this long",
           {.range = Range::between(0, 1), .units = {TimeUnit::duration}}},
          whole_epochs_option(whole_epochs)};
}

int64_t apply_stochastic_depth(const nn::Module& model, const StochasticDepthOptions& options) {
  checked_depth_options(options);
  apply_surgery<StochasticBlock>(
      "stochastic_depth", model, "no residual block of the kind in target_layer_name",
      [&](const nn::ModulePtr& layer) {
        return is_target(layer.get(), options.target_layer_name)
                   ? std::make_shared<StochasticBlock>(layer, options.stochastic_method)
                   : nullptr;
      });
  record_surgery(model, "StochasticDepth", StochasticDepthOptions(options).describe());
  return set_drop_rates(model, options.drop_rate, options.drop_distribution);
}

AlgorithmPtr stochastic_depth(const StochasticDepthOptions& options) {
  return std::make_shared<StochasticDepth>(options);
}

}  // namespace stretto::algorithms
