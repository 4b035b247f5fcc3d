#include "stretto/nn/layers.h"

#include "core/check.h"
#include "initial_values.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {

Linear::Linear(const LinearOptions& options) {
  const auto [inputs, outputs, has_bias] = options;
  require<UsageError>(inputs > 0 && outputs > 0,
                      "linear: in_features and out_features must be positive, not {} and {}",
                      inputs, outputs);
  weight_ = add_parameter("weight", default_initial({outputs, inputs}, inputs));
  if (has_bias) bias_ = add_parameter("bias", default_initial({outputs}, inputs));
  allow_capture();
}

Tensor Linear::forward(const Tensor& x) { return stretto::linear(x, weight_, bias_); }

Conv2d::Conv2d(const Conv2dOptions& options)
    : geometry_{options.stride, options.padding, options.dilation, options.groups} {
  const int64_t inputs = options.in_channels;
  const int64_t outputs = options.out_channels;
  const auto [height, width] = options.kernel_size;
  require<UsageError>(
      inputs > 0 && outputs > 0 && height > 0 && width > 0,
      "conv2d: in_channels, out_channels and kernel_size must be positive, not {}, {} and {}",
      inputs, outputs, options.kernel_size);
  require<UsageError>(
      options.groups > 0 && inputs % options.groups == 0 && outputs % options.groups == 0,
      "conv2d: {} groups do not divide {} input and {} output channels", options.groups, inputs,
      outputs);
  const Shape shape{outputs, inputs / options.groups, height, width};
  const int64_t fan_in = shape.numel() / outputs;
  weight_ = add_parameter("weight", default_initial(shape, fan_in));
  if (options.bias) bias_ = add_parameter("bias", default_initial({outputs}, fan_in));
  allow_capture();
}

Conv2d::Conv2d(const Tensor& weight, const Tensor& bias, const ConvOptions& geometry)
    : geometry_(geometry) {
  const auto adopt = [this](const std::string& name, const Tensor& value) {
    if (!value.defined()) return value;
    const bool was_trainable = value.requires_grad();  // A frozen layer stays frozen.
    return add_parameter(name, value).set_requires_grad(was_trainable);
  };
  weight_ = adopt("weight", weight);
  bias_ = adopt("bias", bias);
  allow_capture();
}

Tensor Conv2d::forward(const Tensor& x) { return stretto::conv2d(x, weight_, bias_, geometry_); }

BatchNorm::BatchNorm(const BatchNormOptions& options)
    : arguments_{.momentum = options.momentum, .eps = options.eps} {
  const int64_t features = options.num_features;
  require<UsageError>(features > 0, "batch_norm: num_features must be positive, not {}", features);
  if (options.affine) {
    arguments_.weight = add_parameter("weight", ones({features}));
    arguments_.bias = add_parameter("bias", zeros({features}));
  }
  if (options.track_running_stats) {
    arguments_.running_mean = add_buffer("running_mean", zeros({features}));
    arguments_.running_var = add_buffer("running_var", ones({features}));
    arguments_.num_batches_tracked =
        add_buffer("num_batches_tracked", zeros({}, {.dtype = DType::int64}));
  }
  allow_capture();
}

BatchNormArguments BatchNorm::arguments() const {
  BatchNormArguments current = arguments_;
  current.training = is_training();
  return current;
}

Tensor BatchNorm::forward(const Tensor& x) { return stretto::batch_norm(x, arguments()); }

GroupNorm::GroupNorm(const GroupNormOptions& options) : options_(options) {
  const int64_t channels = options.num_channels;
  require<UsageError>(options.num_groups > 0 && channels > 0 && channels % options.num_groups == 0,
                      "group_norm: {} groups do not divide {} channels", options.num_groups,
                      channels);
  if (options.affine) {
    weight_ = add_parameter("weight", ones({channels}));
    bias_ = add_parameter("bias", zeros({channels}));
  }
  allow_capture();
}

Tensor GroupNorm::forward(const Tensor& x) {
  return stretto::group_norm(x, options_.num_groups, weight_, bias_, options_.eps);
}

LayerNorm::LayerNorm(const LayerNormOptions& options) : options_(options) {
  const int64_t channels = options.normalized_shape;
  require<UsageError>(channels > 0, "layer_norm: normalized_shape must be positive, not {}",
                      channels);
  if (options.elementwise_affine) {
    weight_ = add_parameter("weight", ones({channels}));
    if (options.bias) bias_ = add_parameter("bias", zeros({channels}));
  }
  allow_capture();
}

Tensor LayerNorm::forward(const Tensor& x, const Tensor& residual, double dropout) {
  require(x.dim() > 0 && x.size(-1) == options_.normalized_shape,
          "layer_norm: an input of shape {} does not end in {} channels", x.shape(),
          options_.normalized_shape);
  const std::optional<DType> dtype = autocast_type();
  if (!is_low_precision_ || !dtype || x.dtype() == DType::float64)
    return stretto::layer_norm(x, {weight_, bias_, options_.eps, residual, dropout});
  const auto narrow = [narrow_type = *dtype](const Tensor& part) {
    return part.defined() ? to(part, narrow_type) : part;
  };
  const Autocast off(std::nullopt);
  return stretto::layer_norm(
      narrow(x), {narrow(weight_), narrow(bias_), options_.eps, narrow(residual), dropout});
}

RMSNorm::RMSNorm(const RMSNormOptions& options) : eps_(options.eps) {
  require<UsageError>(options.normalized_shape > 0,
                      "rms_norm: normalized_shape must be positive, not {}",
                      options.normalized_shape);
  if (options.elementwise_affine)
    weight_ = add_parameter("weight", ones({options.normalized_shape}));
  allow_capture();
}

Tensor RMSNorm::forward(const Tensor& x) { return stretto::rms_norm(x, weight_, eps_); }

Embedding::Embedding(const EmbeddingOptions& options) : padding_idx_(options.padding_idx) {
  const int64_t rows = options.num_embeddings;
  require<UsageError>(rows > 0 && options.embedding_dim > 0,
                      "embedding: num_embeddings and embedding_dim must be positive, not {} and {}",
                      rows, options.embedding_dim);
  const Shape shape{rows, options.embedding_dim};
  const Tensor initial = is_skipping_init() ? unset_weight(shape) : randn(shape);
  if (padding_idx_) {
    require<UsageError>(*padding_idx_ >= 0 && *padding_idx_ < rows,
                        "embedding: padding_idx is {}, outside the {} rows", *padding_idx_, rows);
    fill_(select(initial, 0, *padding_idx_), 0);
  }
  weight_ = add_parameter("weight", initial);
  allow_capture();
}

Tensor Embedding::forward(const Tensor& x) { return stretto::embedding(x, weight_, padding_idx_); }

Tensor MaxPool2d::forward(const Tensor& x) { return stretto::max_pool2d(x, options_); }

Dropout::Dropout(double p) : p_(p) {
  require<UsageError>(p >= 0 && p <= 1, "dropout: the probability {} is not in [0, 1]", p);
  allow_capture();
}

Tensor Dropout::forward(const Tensor& x) { return stretto::dropout(x, p_, is_training()); }

Tensor ReLU::forward(const Tensor& x) { return stretto::relu(x); }
Tensor GELU::forward(const Tensor& x) { return stretto::gelu(x); }

std::shared_ptr<Linear> linear(const LinearOptions& options) {
  return std::make_shared<Linear>(options);
}
std::shared_ptr<Conv2d> conv2d(const Conv2dOptions& options) {
  return std::make_shared<Conv2d>(options);
}
std::shared_ptr<BatchNorm> batch_norm(const BatchNormOptions& options) {
  return std::make_shared<BatchNorm>(options);
}
std::shared_ptr<GroupNorm> group_norm(const GroupNormOptions& options) {
  return std::make_shared<GroupNorm>(options);
}

std::shared_ptr<LayerNorm> layer_norm(const LayerNormOptions& options) {
  return std::make_shared<LayerNorm>(options);
}

std::shared_ptr<GroupNorm> instance_norm(const InstanceNormOptions& options) {
  return group_norm({options.num_features, options.num_features, options.eps, options.affine});
}

std::shared_ptr<RMSNorm> rms_norm(const RMSNormOptions& options) {
  return std::make_shared<RMSNorm>(options);
}

std::shared_ptr<Embedding> embedding(const EmbeddingOptions& options) {
  return std::make_shared<Embedding>(options);
}

std::shared_ptr<MaxPool2d> max_pool2d(const MaxPoolOptions& options) {
  return std::make_shared<MaxPool2d>(options);
}
std::shared_ptr<Dropout> dropout(double p) { return std::make_shared<Dropout>(p); }
std::shared_ptr<ReLU> relu() { return std::make_shared<ReLU>(); }

ModulePtr gelu() { return std::make_shared<GELU>(); }

}  // namespace stretto::nn
