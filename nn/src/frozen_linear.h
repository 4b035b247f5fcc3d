#pragma once

#include <memory>

#include "autograd/frozen_linear.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/lora.h"

namespace stretto::nn {

/// A linear layer whose weight is [in, out], as GPT-2's files have it.
class TransposedLinear : public Module {
 public:
  explicit TransposedLinear(const LinearOptions& options);
  Tensor forward(const Tensor& x) override;
  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Tensor weight_;
  Tensor bias_;
};

/// Stands in for either kind of linear layer, with the same parameters, once they are frozen.
class FrozenLinear : public Module {
 public:
  /// Whether it can stand in for a module. A subclass may compute something else.
  static bool takes(const Module& layer);

  explicit FrozenLinear(ModulePtr plain);
  Tensor forward(const Tensor& x) override;

  /// [out, in]
  FrozenWeight weight() const { return {as_stored(weight_), scales_}; }
  /// In float32, and of the parameter's shape.
  Tensor wide_weight() const { return as_stored(weight().widened(DType::float32)); }
  void narrow(int bits);

  bool has_adapter() const { return down_.defined(); }
  void add_adapter(const LoraOptions& options);
  /// The layer that it stood in for, with the adapter in its weight.
  ModulePtr merged() const;
  /// That layer's weight.
  Tensor merged_parameter() const;

 private:
  Tensor merged_weight() const;
  /// Turns a matrix either way.
  Tensor as_stored(const Tensor& matrix) const {
    return is_transposed_ ? matrix.transpose() : matrix;
  }

  ModulePtr plain_;
  bool is_transposed_;
  Tensor weight_;
  Tensor bias_;
  Tensor scales_;
  Tensor down_;
  Tensor up_;
  double factor_ = 0;
  double dropout_ = 0;
};

/// A contiguous copy in a 16-bit type that holds every value of a float32 matrix; else the matrix.
Tensor in_16_bits_if_exact(const Tensor& matrix);

}  // namespace stretto::nn
