#include "stretto/algorithms/layer_freezing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "run_clock.h"
#include "run_origin.h"

namespace stretto::algorithms {
namespace {

std::vector<nn::ModulePtr> freezable_layers(const nn::Module& model) {
  std::vector<nn::ModulePtr> layers;
  for (const auto& [name, module] : model.named_modules()) {
    if (module->children().empty() && !module->parameters().empty()) layers.push_back(module);
  }
  if (!layers.empty()) layers.pop_back();
  return layers;
}

FrozenLayers due_at(double elapsed_duration, size_t layers, const LayerFreezingOptions& options) {
  const double start = options.freeze_start;
  const double level = options.freeze_level;
  const double share =
      elapsed_duration <= start ? 0 : level * ((elapsed_duration - start) / (1 - start));
  return {static_cast<int64_t>(share * static_cast<double>(layers)), share};
}

/// Returns the parameters that were not frozen before.
std::vector<Tensor> freeze_first(const std::vector<nn::ModulePtr>& layers, int64_t count) {
  std::vector<Tensor> frozen;
  for (int64_t i = 0; i < std::min(count, std::ssize(layers)); ++i) {
    for (const Tensor& parameter : layers[i]->parameters()) {
      if (parameter.requires_grad())
        frozen.emplace_back(parameter.set_requires_grad(false)).clear_grad();
    }
  }
  return frozen;
}

class LayerFreezing : public Algorithm {
 public:
  explicit LayerFreezing(const LayerFreezingOptions& options)
      : options_(checked("layer_freezing", options)) {}

  bool uses(Event event) const override {
    return event == Event::fit_start || event == Event::batch_end || event == Event::epoch_end ||
           event == Event::fit_end;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  void persist(const StateArchive& archive) override {
    archive.keep("layers_frozen", frozen_);
    if (origin_.persist(archive)) options_.whole_epochs = true;
  }

  void apply(Event event, State& state, Logger& logger) override {
    // A run may have too few epochs to go by, and each change costs a new graph.
    const double tenths = std::floor(state.progress() * 10) / 10;
    const bool is_new_tenth = std::exchange(tenths_, tenths) != tenths && tenths < 1;
    if (event == Event::batch_end && (options_.whole_epochs || !is_new_tenth)) return;
    const std::vector<nn::ModulePtr> layers = freezable_layers(*state.model);
    const auto [due, share] =
        due_at(share_done(state, options_.whole_epochs), layers.size(), options_);
    if (event == Event::fit_start) {
      if (layers.empty())
        warn(
            "layer_freezing will change nothing: the model has fewer than two layers with "
            "parameters");
      frozen_ = std::min(frozen_, due);  // The run may have been lengthened, or its time reset.
    } else if (event != Event::fit_end) {
      if (!state.is_finished()) frozen_ = due;
      logger.log_metrics({{"layer_freezing/layers_frozen", static_cast<double>(frozen_)},
                          {"layer_freezing/percentage_frozen", share}});
    }
    for (const Tensor& parameter : held_) parameter.set_requires_grad();
    held_ = freeze_first(layers, event == Event::fit_end ? 0 : frozen_);
  }

 private:
  LayerFreezingOptions options_;
  RunOrigin origin_;
  int64_t frozen_ = 0;
  double tenths_ = 0;
  std::vector<Tensor> held_;  // Frozen here, and not by the user, so they may be thawed.
};

}  // namespace

std::vector<Option> LayerFreezingOptions::describe() {
  const OptionRules share{.range = Range::between(0, 1)};
  return {
      {"freeze_start", freeze_start, "The share of the run after which freezing starts", share},
      {"freeze_level", freeze_level, "The share of the layers that are frozen by its end", share},
      {"whole_epochs", whole_epochs,
       "Freeze only as epochs end, as Composer does, and not also at each tenth of the run"}};
}

FrozenLayers freeze_layers(const nn::Module& model, double elapsed_duration,
                           const LayerFreezingOptions& options) {
  checked("layer_freezing", options);
  require<UsageError>(Range::between(0, 1).contains(elapsed_duration),
                      "freeze_layers: the elapsed duration {} is not in [0, 1]", elapsed_duration);
  const std::vector<nn::ModulePtr> layers = freezable_layers(model);
  const FrozenLayers due = due_at(elapsed_duration, layers.size(), options);
  freeze_first(layers, due.count);
  return due;
}

AlgorithmPtr layer_freezing(const LayerFreezingOptions& options) {
  return std::make_shared<LayerFreezing>(options);
}

}  // namespace stretto::algorithms
