#pragma once

#include <memory>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// Runs layers in order, adding `residual`, if there is one, before the last. Each run of plain
/// Conv2d, BatchNorm and ReLU, through Sequentials and residual blocks too, becomes one
/// `conv_chain`. Anything else, and any module with a hook, is simply called.
Tensor run_layers(const std::vector<Child>& layers, const Tensor& x, const Tensor& residual = {});

/// Its children are named 0, 1, 2, ...
class Sequential : public Module {
 public:
  explicit Sequential(const std::vector<ModulePtr>& layers = {});
  Tensor forward(const Tensor& x) override { return run_layers(layers_, x); }

  void append(ModulePtr layer);

 private:
  friend class LayerRun;

  std::vector<Child> layers_;
};

std::shared_ptr<Sequential> sequential(const std::vector<ModulePtr>& layers);

}  // namespace stretto::nn

#pragma GCC visibility pop
