#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "stretto/autograd/chain.h"
#include "stretto/autograd/spatial.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// Options, initial values and parameter names are PyTorch's.
namespace stretto::nn {

struct LinearOptions {
  int64_t in_features = 0;
  int64_t out_features = 0;
  bool bias = true;
};

class Linear : public Module {
 public:
  explicit Linear(const LinearOptions& options);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Tensor weight_;
  Tensor bias_;
};

template <class Size>
struct ConvLayerOptions {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  Size kernel_size = 0;
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};
using Conv2dOptions = ConvLayerOptions<Size2d>;

class Conv2d : public Module {
 public:
  explicit Conv2d(const Conv2dOptions& options);
  /// Shares existing parameters, as surgery needs to.
  Conv2d(const Tensor& weight, const Tensor& bias, const ConvOptions& geometry);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  const ConvOptions& geometry() const { return geometry_; }
  void set_stride(Size2d stride) {
    geometry_.stride = stride;
    note_change();
  }
  int64_t in_channels() const { return weight_.size(1) * geometry_.groups; }
  int64_t out_channels() const { return weight_.size(0); }

 private:
  Tensor weight_;
  Tensor bias_;
  ConvOptions geometry_;
};

struct BatchNormOptions {
  int64_t num_features = 0;
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

/// Takes [N, C, ...] of any rank.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(const BatchNormOptions& options);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return arguments_.weight; }
  const Tensor& bias() const { return arguments_.bias; }
  /// All that `batch_norm` needs, in the present mode.
  BatchNormArguments arguments() const;

 private:
  BatchNormArguments arguments_;
};

using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;

struct GroupNormOptions {
  int64_t num_groups = 0;
  int64_t num_channels = 0;
  double eps = 1e-5;
  bool affine = true;
};

/// Takes [N, C, ...] of any rank.
class GroupNorm : public Module {
 public:
  explicit GroupNorm(const GroupNormOptions& options);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  const GroupNormOptions& options() const { return options_; }

 private:
  GroupNormOptions options_;
  Tensor weight_;
  Tensor bias_;
};

/// A group norm with a group for each channel. It keeps no running statistics.
struct InstanceNormOptions {
  int64_t num_features = 0;
  double eps = 1e-5;
  bool affine = false;
};

struct LayerNormOptions {
  int64_t normalized_shape = 0;  ///< The size of the last dimension.
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(const LayerNormOptions& options);
  Tensor forward(const Tensor& x) override { return forward(x, {}, 0); }
  /// Of dropout(x) + residual, in one pass.
  Tensor forward(const Tensor& x, const Tensor& residual, double dropout);

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  const LayerNormOptions& options() const { return options_; }

  /// Under autocast it then takes and gives 16 bits, where it would give float32.
  void set_low_precision(bool is_low) {
    is_low_precision_ = is_low;
    note_change();
  }
  bool is_low_precision() const { return is_low_precision_; }

 private:
  LayerNormOptions options_;
  Tensor weight_;
  Tensor bias_;
  bool is_low_precision_ = false;
};

struct RMSNormOptions {
  int64_t normalized_shape = 0;  ///< The size of the last dimension.
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

class RMSNorm : public Module {
 public:
  explicit RMSNorm(const RMSNormOptions& options);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
  std::optional<double> eps_;
};

struct EmbeddingOptions {
  int64_t num_embeddings = 0;
  int64_t embedding_dim = 0;
  std::optional<int64_t> padding_idx{};  ///< A row that starts at 0, and gets no gradient here.
};

/// Takes integers of any shape, and adds a dimension.
class Embedding : public Module {
 public:
  explicit Embedding(const EmbeddingOptions& options);
  Tensor forward(const Tensor& x) override;

  const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
  std::optional<int64_t> padding_idx_;
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(const MaxPoolOptions& options) : options_(options) { allow_capture(); }
  Tensor forward(const Tensor& x) override;

  const MaxPoolOptions& options() const { return options_; }

 private:
  MaxPoolOptions options_;
};

class Dropout : public Module {
 public:
  explicit Dropout(double p);
  Tensor forward(const Tensor& x) override;

  double p() const { return p_; }

 private:
  double p_;
};

class ReLU : public Module {
 public:
  ReLU() { allow_capture(); }
  Tensor forward(const Tensor& x) override;
};

class GELU : public Module {
 public:
  GELU() { allow_capture(); }
  Tensor forward(const Tensor& x) override;
};

std::shared_ptr<Linear> linear(const LinearOptions& options);
std::shared_ptr<Conv2d> conv2d(const Conv2dOptions& options);
std::shared_ptr<BatchNorm> batch_norm(const BatchNormOptions& options);
std::shared_ptr<GroupNorm> group_norm(const GroupNormOptions& options);
std::shared_ptr<LayerNorm> layer_norm(const LayerNormOptions& options);
std::shared_ptr<GroupNorm> instance_norm(const InstanceNormOptions& options);
std::shared_ptr<RMSNorm> rms_norm(const RMSNormOptions& options);
std::shared_ptr<Embedding> embedding(const EmbeddingOptions& options);
std::shared_ptr<MaxPool2d> max_pool2d(const MaxPoolOptions& options);
std::shared_ptr<Dropout> dropout(double p = 0.5);
std::shared_ptr<ReLU> relu();

/// Any function without parameters, as a module.
ModulePtr function(std::function<Tensor(const Tensor&)> forward);
ModulePtr gelu();
ModulePtr silu();
ModulePtr sigmoid();
ModulePtr tanh();
ModulePtr identity();
ModulePtr leaky_relu(double negative_slope = 0.01);
ModulePtr elu(double alpha = 1);
ModulePtr gelu_tanh();
ModulePtr relu6();
ModulePtr hardsigmoid();
ModulePtr hardswish();
ModulePtr logsigmoid();
ModulePtr softplus();
ModulePtr glu(int dim = -1);
ModulePtr softmax(int dim);
ModulePtr log_softmax(int dim);
ModulePtr max_pool1d(const Pool1dOptions& options);
ModulePtr avg_pool1d(const Pool1dOptions& options);
ModulePtr adaptive_avg_pool1d(int64_t output_size);
ModulePtr adaptive_max_pool1d(int64_t output_size);
ModulePtr upsample(const InterpolateOptions& options);
ModulePtr pixel_shuffle(int64_t factor);
ModulePtr pixel_unshuffle(int64_t factor);
ModulePtr unflatten(int dim, const Shape& sizes);
ModulePtr dropout2d(double p = 0.5);
ModulePtr avg_pool2d(const AvgPoolOptions& options);
ModulePtr adaptive_avg_pool2d(Size2d output_size);
ModulePtr adaptive_max_pool2d(Size2d output_size);
/// [N, ...] to [N, everything else], channel by channel.
ModulePtr flatten();

}  // namespace stretto::nn

#pragma GCC visibility pop
