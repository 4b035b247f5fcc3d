#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// activate(branch(x) + shortcut(x)). Stochastic depth works on every block that derives from it.
class ResidualBlock : public Module {
 public:
  Tensor forward(const Tensor& x) final;

  Tensor branch(const Tensor& x) const;
  Tensor shortcut(const Tensor& x) const { return projection_ ? projection_(x) : x; }
  Tensor activate(const Tensor& sum) const { return layers().back()(sum); }
  bool has_projection() const { return static_cast<bool>(projection_); }

 protected:
  /// `layers` are the branch, and then the activation. The projection is optional.
  void connect(std::vector<Child> layers, Child projection = {});

 private:
  friend class LayerRun;

  const std::vector<Child>& layers() const;

  std::vector<Child> layers_;
  Child projection_;
};

struct BasicBlockOptions {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t stride = 1;
  std::string projection_name = "shortcut";  ///< torchvision's is "downsample".
};

/// Two 3x3 convolutions with batch norm, and a shortcut that is a projection if the shape changes.
class BasicBlock : public ResidualBlock {
 public:
  explicit BasicBlock(const BasicBlockOptions& options);
};

struct BottleneckOptions {
  int64_t in_channels = 0;
  int64_t width = 0;  ///< The channels of the 3x3 convolution, which has the stride and the groups.
  int64_t out_channels = 0;
  int64_t stride = 1;
  int64_t groups = 1;
};

/// The same with a 1x1, a 3x3 and a 1x1 convolution, as in torchvision.
class Bottleneck : public ResidualBlock {
 public:
  explicit Bottleneck(const BottleneckOptions& options);
};

}  // namespace stretto::nn

#pragma GCC visibility pop
