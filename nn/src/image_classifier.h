#pragma once

#include <cmath>

#include <cstdint>
#include <vector>

#include "skip_init.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"

// What the bundled classifiers of images share.
namespace stretto::nn {

/// Named layers, run in order.
class Pipeline : public Module {
 public:
  explicit Pipeline(const Named<ModulePtr>& layers) {
    for (const auto& [name, layer] : layers) layers_.push_back(add_module(name, layer));
    allow_capture();
  }
  Tensor forward(const Tensor& x) override { return run_layers(layers_, x); }

 private:
  std::vector<Child> layers_;
};

/// Without a bias, and padded to keep the size of images at stride 1.
inline std::shared_ptr<Conv2d> padded_conv(int64_t inputs, int64_t outputs, int64_t size,
                                           int64_t stride = 1, int64_t groups = 1) {
  return conv2d({.in_channels = inputs,
                 .out_channels = outputs,
                 .kernel_size = size,
                 .stride = stride,
                 .padding = size / 2,
                 .groups = groups,
                 .bias = false});
}

/// He's initial weights, by the fan of the outputs.
inline void initialize_convolutions(const Module& network) {
  if (is_skipping_init()) return;
  for (const auto& [name, module] : network.named_modules()) {
    const auto* conv = dynamic_cast<const Conv2d*>(module.get());
    if (conv == nullptr) continue;
    const bool is_depthwise = conv->geometry().groups == conv->out_channels();
    const int64_t fan_out =
        conv->weight().numel() / conv->weight().size(1) / (is_depthwise ? conv->out_channels() : 1);
    normal_(conv->weight(), 0, std::sqrt(2 / static_cast<double>(fan_out)));
  }
}

template <class Options>
std::vector<Option> describe_classifier(Options& options) {
  return {
      {"num_classes",
       options.num_classes,
       "Outputs of the last layer",
       {.range = Range::between(1, 1e6)}},
      {"in_channels",
       options.in_channels,
       "Channels of the images",
       {.range = Range::between(1, 1024)}},
      {"initializers", options.initializers, "Applied in order, after the model's own"},
      {"loss_name", options.loss_name, "The training loss"},
  };
}

template <class Network = Pipeline, class Options>
ModelPtr make_classifier(const Named<ModulePtr>& layers, const Options& options) {
  ModelPtr model = classifier(std::make_shared<Network>(layers), options.loss_name);
  initialize(*model, options.initializers);
  return model;
}

}  // namespace stretto::nn
