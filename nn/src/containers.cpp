#include "stretto/nn/containers.h"

#include <span>
#include <typeinfo>
#include <utility>

#include "core/check.h"
#include "core/memory/pager.h"
#include "nn/fusion.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/residual.h"

namespace stretto::nn {
namespace {

using Layers = std::span<const Child>;

/// The first layer, if it is a `Layer` that may be fused.
template <class Layer>
const Layer* first_as(Layers layers) {
  return layers.empty() ? nullptr : as_fusable<Layer>(layers.front());
}

/// Removes from the front of `layers` as many whole stages as stand there, up to one with a GELU.
std::vector<ChainStage> take_stages(Layers& layers) {
  std::vector<ChainStage> stages;
  while (true) {
    Layers rest = layers;
    ChainStage stage;
    if (const auto* conv = first_as<Conv2d>(rest); conv != nullptr) {
      stage.conv_weight = conv->weight();
      stage.conv_bias = conv->bias();
      stage.conv = conv->geometry();
      rest = rest.subspan(1);
    }
    const auto* norm = first_as<BatchNorm>(rest);
    if (norm == nullptr) return stages;
    stage.norm = norm->arguments();
    layers = rest.subspan(1);
    if (first_as<ReLU>(layers) != nullptr) {
      stage.activation = ChainActivation::relu;
      layers = layers.subspan(1);
    }
    stages.push_back(stage);
    if (stage.activation == ChainActivation::none && first_as<GELU>(layers) != nullptr) {
      stages.back().activation = ChainActivation::gelu;
      layers = layers.subspan(1);
      return stages;
    }
  }
}

}  // namespace

/// Runs layers, collecting their stages until a layer comes that cannot join the chain.
class LayerRun {
 public:
  explicit LayerRun(Tensor x) : value_(std::move(x)) {}

  void add(Layers layers) {
    while (!layers.empty()) {
      const std::vector<ChainStage> stages =
          value_.dim() == 4 ? take_stages(layers) : std::vector<ChainStage>();
      stages_.insert(stages_.end(), stages.begin(), stages.end());
      if (!stages.empty() && stages.back().activation == ChainActivation::gelu) {
        finish();
        continue;
      }
      if (layers.empty()) return;
      add_module(layers.front());
      layers = layers.subspan(1);
    }
  }

  /// With `residual` added before the last.
  void add(Layers layers, const Tensor& residual) {
    add(layers.first(layers.size() - 1));
    const bool can_join = !stages_.empty() && stages_.back().activation == ChainActivation::none;
    if (can_join && first_as<ReLU>(layers.last(1)) != nullptr) {
      stages_.back().residual = residual;
      stages_.back().activation = ChainActivation::relu;
    } else {
      value_ = layers.back()(finish() + residual);
    }
  }

  const Tensor& finish() {
    if (!stages_.empty()) value_ = conv_chain(value_, std::exchange(stages_, {}));
    return value_;
  }

 private:
  void add_module(const Child& layer) {
    if (const auto* nested = as_fusable<Sequential>(layer); nested != nullptr)
      return add(nested->layers_);

    const auto* block = dynamic_cast<const ResidualBlock*>(layer.get().get());
    if (block == nullptr || block->has_hooks() || block->is_checkpointed() || value_.dim() != 4) {
      value_ = layer(finish());
      return;
    }
    Layers rest = block->layers();
    std::vector<ChainStage> stages = take_stages(rest);
    if (rest.empty() && !block->has_projection() &&
        stages.back().activation == ChainActivation::relu) {
      stages.back().shortcut = std::ssize(stages);
      stages_.insert(stages_.end(), stages.begin(), stages.end());
    } else {
      add(block->layers(), block->shortcut(finish()));
    }
    // One operation needs all its weights at once.
    if (!stages_.empty() && stages_.back().conv_weight.defined() &&
        is_paged(stages_.back().conv_weight))
      finish();
  }

  Tensor value_;
  std::vector<ChainStage> stages_;  // Still to be run on it.
};

Tensor run_layers(const std::vector<Child>& layers, const Tensor& x, const Tensor& residual) {
  require(!residual.defined() || !layers.empty(),
          "run_layers: a residual needs a layer to precede");
  LayerRun run(x);
  residual.defined() ? run.add(layers, residual) : run.add(layers);
  return run.finish();
}

Sequential::Sequential(const std::vector<ModulePtr>& layers) {
  for (const ModulePtr& layer : layers) append(layer);
  allow_capture();
}

void Sequential::append(ModulePtr layer) {
  layers_.push_back(add_module(std::to_string(layers_.size()), std::move(layer)));
}

std::shared_ptr<Sequential> sequential(const std::vector<ModulePtr>& layers) {
  return std::make_shared<Sequential>(layers);
}

}  // namespace stretto::nn
