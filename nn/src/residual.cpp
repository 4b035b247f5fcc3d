#include "stretto/nn/residual.h"

#include "core/check.h"
#include "image_classifier.h"

namespace stretto::nn {
namespace {

ModulePtr projection(int64_t inputs, int64_t outputs, int64_t stride) {
  return sequential(
      {padded_conv(inputs, outputs, 1, stride), batch_norm({.num_features = outputs})});
}

}  // namespace

void ResidualBlock::connect(std::vector<Child> layers, Child projection) {
  require(layers.size() >= 2, "a residual block needs a branch and an activation");
  layers_ = std::move(layers);
  projection_ = std::move(projection);
}

const std::vector<Child>& ResidualBlock::layers() const {
  require(!layers_.empty(), "a residual block must call connect in its constructor");
  return layers_;
}

Tensor ResidualBlock::forward(const Tensor& x) { return run_layers(layers(), x, shortcut(x)); }

Tensor ResidualBlock::branch(const Tensor& x) const {
  return run_layers({layers().begin(), layers().end() - 1}, x);
}

BasicBlock::BasicBlock(const BasicBlockOptions& options) {
  const auto& [inputs, outputs, stride, projection_name] = options;
  const Child conv1 = add_module("conv1", padded_conv(inputs, outputs, 3, stride));
  const Child bn1 = add_module("bn1", batch_norm({.num_features = outputs}));
  const Child conv2 = add_module("conv2", padded_conv(outputs, outputs, 3));
  const Child bn2 = add_module("bn2", batch_norm({.num_features = outputs}));
  const Child activation = add_module("relu", relu());
  connect({conv1, bn1, activation, conv2, bn2, activation},
          stride != 1 || inputs != outputs
              ? add_module(projection_name, projection(inputs, outputs, stride))
              : Child());
  allow_capture();
}

Bottleneck::Bottleneck(const BottleneckOptions& options) {
  const auto [inputs, width, outputs, stride, groups] = options;
  const Child conv1 = add_module("conv1", padded_conv(inputs, width, 1));
  const Child bn1 = add_module("bn1", batch_norm({.num_features = width}));
  const Child conv2 = add_module("conv2", padded_conv(width, width, 3, stride, groups));
  const Child bn2 = add_module("bn2", batch_norm({.num_features = width}));
  const Child conv3 = add_module("conv3", padded_conv(width, outputs, 1));
  const Child bn3 = add_module("bn3", batch_norm({.num_features = outputs}));
  const Child activation = add_module("relu", relu());
  connect({conv1, bn1, activation, conv2, bn2, activation, conv3, bn3, activation},
          stride != 1 || inputs != outputs
              ? add_module("downsample", projection(inputs, outputs, stride))
              : Child());
  allow_capture();
}

}  // namespace stretto::nn
