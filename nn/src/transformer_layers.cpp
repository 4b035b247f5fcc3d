#include "stretto/nn/transformer_layers.h"

#include "core/check.h"
#include "nn/fusion.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

template <class Layer>
std::shared_ptr<ModuleList> stack_of_layers(const TransformerLayerOptions& options, int64_t count) {
  require<UsageError>(count > 0, "a transformer needs at least one layer, not {}", count);
  std::shared_ptr<ModuleList> layers = module_list();
  while (layers->size() < count) layers->append(std::make_shared<Layer>(options));
  return layers;
}

}  // namespace

TransformerLayer::TransformerLayer(const TransformerLayerOptions& options, bool has_memory)
    : options_(options) {
  const int64_t channels = options.d_model;
  const MultiheadAttentionOptions heads{.embed_dim = channels,
                                        .num_heads = options.nhead,
                                        .dropout = options.dropout,
                                        .bias = options.bias,
                                        .batch_first = options.batch_first};
  self_attention_ = add_module("self_attn", multihead_attention(heads));
  if (has_memory) memory_attention_ = add_module("multihead_attn", multihead_attention(heads));
  widen_ = add_module("linear1", linear({channels, options.dim_feedforward, options.bias}));
  dropout_ = add_module("dropout", dropout(options.dropout));
  narrow_ = add_module("linear2", linear({options.dim_feedforward, channels, options.bias}));
  while (norms_.size() < (has_memory ? 3U : 2U)) {
    norms_.push_back(add_module(
        fmt::format("norm{}", norms_.size() + 1),
        layer_norm(
            {.normalized_shape = channels, .eps = options.layer_norm_eps, .bias = options.bias})));
  }
}

Tensor TransformerLayer::residual(size_t number, const Tensor& x,
                                  const std::function<Tensor(const Tensor&)>& block) const {
  const Child& norm = norms_[number];
  return options_.norm_first ? x + dropout_(block(norm(x)))
                             : add_and_normalize(norm, dropout_, block(x), x);
}

Tensor TransformerLayer::run(const Tensor& x, const AttentionMasks& masks, const Tensor& memory,
                             const AttentionMasks& memory_masks) const {
  Tensor result = residual(0, x, [&](const Tensor& y) { return self_attention_(y, y, y, masks); });
  if (memory_attention_)
    result = residual(1, result, [&](const Tensor& y) {
      return memory_attention_(y, memory, memory, memory_masks);
    });
  return residual(norms_.size() - 1, result, [&](const Tensor& y) {
    return narrow_(dropout_(activate(widen_, options_.activation, y)));
  });
}

TransformerEncoder::TransformerEncoder(const TransformerLayerOptions& layer, int64_t num_layers,
                                       const ModulePtr& norm)
    : layers_(add_module("layers", stack_of_layers<TransformerEncoderLayer>(layer, num_layers))),
      norm_(norm ? add_module("norm", norm) : Child()) {
  allow_capture();
}

Tensor TransformerEncoder::forward(const Tensor& x, const AttentionMasks& masks) const {
  Tensor result = x;
  for (const Child& layer : *layers_)
    result = ChildOf<TransformerEncoderLayer>(layer)(result, masks);
  return norm_ ? norm_(result) : result;
}

TransformerDecoder::TransformerDecoder(const TransformerLayerOptions& layer, int64_t num_layers,
                                       const ModulePtr& norm)
    : layers_(add_module("layers", stack_of_layers<TransformerDecoderLayer>(layer, num_layers))),
      norm_(norm ? add_module("norm", norm) : Child()) {
  allow_capture();
}

Tensor TransformerDecoder::forward(const Tensor& x, const Tensor& memory,
                                   const AttentionMasks& masks,
                                   const AttentionMasks& memory_masks) const {
  Tensor result = x;
  for (const Child& layer : *layers_)
    result = ChildOf<TransformerDecoderLayer>(layer)(result, memory, masks, memory_masks);
  return norm_ ? norm_(result) : result;
}

std::shared_ptr<TransformerEncoderLayer> transformer_encoder_layer(
    const TransformerLayerOptions& options) {
  return std::make_shared<TransformerEncoderLayer>(options);
}

std::shared_ptr<TransformerEncoder> transformer_encoder(const TransformerLayerOptions& layer,
                                                        int64_t num_layers, const ModulePtr& norm) {
  return std::make_shared<TransformerEncoder>(layer, num_layers, norm);
}

std::shared_ptr<TransformerDecoderLayer> transformer_decoder_layer(
    const TransformerLayerOptions& options) {
  return std::make_shared<TransformerDecoderLayer>(options);
}

std::shared_ptr<TransformerDecoder> transformer_decoder(const TransformerLayerOptions& layer,
                                                        int64_t num_layers, const ModulePtr& norm) {
  return std::make_shared<TransformerDecoder>(layer, num_layers, norm);
}

}  // namespace stretto::nn
