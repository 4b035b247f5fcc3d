#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "stretto/nn/module.h"

namespace stretto::nn {

/// Runs layers in order, adding `residual`, if there is one, before the last. Each run of plain
/// Conv2d, BatchNorm and ReLU becomes one `conv_chain`; anything else is simply called.
Tensor run_layers(const std::vector<Child>& layers, const Tensor& x, const Tensor& residual = {});

/// Its children are named 0, 1, 2, ...
class Sequential : public Module {
 public:
  explicit Sequential(const std::vector<ModulePtr>& layers = {});
  Tensor forward(const Tensor& x) override { return run_layers(layers_, x); }

  void append(ModulePtr layer);

 private:
  std::vector<Child> layers_;
};

std::shared_ptr<Sequential> sequential(const std::vector<ModulePtr>& layers);

struct BasicBlockOptions {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t stride = 1;
};

/// Two 3x3 convolutions with batch norm, and a shortcut that is a projection if the shape changes.
class BasicBlock : public Module {
 public:
  explicit BasicBlock(const BasicBlockOptions& options);
  Tensor forward(const Tensor& x) override;

 private:
  std::vector<Child> layers_;
  Child shortcut_;
};

}  // namespace stretto::nn
