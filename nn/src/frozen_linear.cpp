#include "frozen_linear.h"

#include <algorithm>
#include <cmath>

#include "autograd/exporting.h"
#include "initial_values.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {
namespace {

/// Done first, an input is converted only once.
Tensor narrow_under_autocast(const Tensor& x) {
  if (!autocast_type()) return x;
  Tensors one{x};
  autocast_inputs(AutocastRule::narrow, one);
  return one[0];
}

}  // namespace

TransposedLinear::TransposedLinear(const LinearOptions& options) {
  const auto [inputs, outputs, has_bias] = options;
  weight_ = add_parameter("weight", default_initial({inputs, outputs}, inputs));
  if (has_bias) bias_ = add_parameter("bias", default_initial({outputs}, inputs));
  allow_capture();
}

Tensor TransposedLinear::forward(const Tensor& x) { return transposed_linear(x, weight_, bias_); }

bool FrozenLinear::takes(const Module& layer) {
  return typeid(layer) == typeid(Linear) || typeid(layer) == typeid(TransposedLinear);
}

FrozenLinear::FrozenLinear(ModulePtr plain)
    : plain_(std::move(plain)),
      is_transposed_(dynamic_cast<const TransposedLinear*>(plain_.get()) != nullptr) {
  for (const auto& [name, parameter] : plain_->named_parameters()) {
    const bool trains = parameter.requires_grad();
    (name == "weight" ? weight_ : bias_) = add_parameter(name, parameter).set_requires_grad(trains);
  }
  allow_capture();
}

Tensor FrozenLinear::forward(const Tensor& x) {
  if (!has_adapter()) return frozen_linear(x, weight(), bias_);
  if (Exporting::is_on && !is_training()) return stretto::linear(x, merged_weight(), bias_);
  const Tensor input = narrow_under_autocast(x);
  const Tensor low = stretto::linear(stretto::dropout(input, dropout_, is_training()), down_);
  return frozen_linear(input, weight(), bias_, low * factor_, up_);
}

void FrozenLinear::narrow(int bits) {
  if (weight_.requires_grad() || scales_.defined() || weight_.dtype() == DType::float64) return;
  const Tensor matrix = weight().values;
  const FrozenWeight narrow =
      bits == 8 ? FrozenWeight::quantized(matrix) : FrozenWeight{in_16_bits_if_exact(matrix)};
  if (narrow.values.dtype() == matrix.dtype()) return;
  weight_.set_data(as_stored(narrow.values));
  if (narrow.scales.defined()) scales_ = add_buffer("weight_scales", narrow.scales);
  note_change();
}

void FrozenLinear::add_adapter(const LoraOptions& options) {
  const Shape sizes = weight().values.shape();
  const TensorOptions kind{weight_.dtype() == DType::float64 ? DType::float64 : DType::float32,
                           weight_.device()};
  const auto rank = static_cast<double>(options.r);
  const double bound = 1 / std::sqrt(static_cast<double>(sizes[1]));
  down_ = add_parameter("lora_A.weight", (rand({options.r, sizes[1]}, kind) * 2 - 1) * bound);
  up_ = add_parameter("lora_B.weight", zeros({sizes[0], options.r}, kind));
  factor_ = options.lora_alpha / (options.use_rslora ? std::sqrt(rank) : rank);
  dropout_ = options.lora_dropout;
  note_change();
}

Tensor FrozenLinear::merged_weight() const {
  const Autocast exact(std::nullopt);
  const Tensor matrix = weight().widened(has_adapter() ? down_.dtype() : DType::float32);
  return has_adapter() ? matrix + matmul(up_, down_) * factor_ : matrix;
}

Tensor FrozenLinear::merged_parameter() const {
  const NoGrad no_grad;
  return contiguous(as_stored(merged_weight()));
}

ModulePtr FrozenLinear::merged() const {
  weight_.set_data(merged_parameter());
  return plain_;
}

Tensor in_16_bits_if_exact(const Tensor& matrix) {
  if (matrix.dtype() != DType::float32) return matrix;
  constexpr int64_t piece = 1 << 18;  // Little memory is needed, and most misfits show at once.
  const Tensors parts = matrix.split(ceil_div(piece, matrix.size(1)));
  for (const DType type : {DType::bfloat16, DType::float16}) {
    const auto fits = [&](const Tensor& part) {
      return (to(to(part, type), DType::float32) == part).all().item<bool>();
    };
    if (std::ranges::all_of(parts, fits)) return contiguous(to(matrix, type));
  }
  return matrix;
}

}  // namespace stretto::nn
