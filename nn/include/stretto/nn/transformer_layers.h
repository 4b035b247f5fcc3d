#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "stretto/nn/containers.h"
#include "stretto/nn/multihead_attention.h"
#include "stretto/nn/transformer.h"

#pragma GCC visibility push(default)

// PyTorch's transformer, with its options and parameter names.
namespace stretto::nn {

struct TransformerLayerOptions {
  int64_t d_model = 0;
  int64_t nhead = 0;
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Each block normalizes its input, and not the sum with its result.
  bool bias = true;
};

/// What the layers of an encoder and of a decoder share.
class TransformerLayer : public Module {
 protected:
  TransformerLayer(const TransformerLayerOptions& options, bool has_memory);

  /// `memory` is undefined in an encoder.
  Tensor run(const Tensor& x, const AttentionMasks& masks, const Tensor& memory,
             const AttentionMasks& memory_masks) const;

 private:
  Tensor residual(size_t number, const Tensor& x,
                  const std::function<Tensor(const Tensor&)>& block) const;

  TransformerLayerOptions options_;
  ChildOf<MultiheadAttention> self_attention_;
  ChildOf<MultiheadAttention> memory_attention_;
  Child widen_;
  Child narrow_;
  Child dropout_;
  std::vector<Child> norms_;
};

class TransformerEncoderLayer : public TransformerLayer {
 public:
  explicit TransformerEncoderLayer(const TransformerLayerOptions& options)
      : TransformerLayer(options, false) {
    allow_capture();
  }
  Tensor forward(const Tensor& x) override { return run(x, {}, {}, {}); }
  Tensor forward(const Tensor& x, const AttentionMasks& masks) const {
    return run(x, masks, {}, {});
  }
};

class TransformerDecoderLayer : public TransformerLayer {
 public:
  explicit TransformerDecoderLayer(const TransformerLayerOptions& options)
      : TransformerLayer(options, true) {
    allow_capture();
  }
  using Module::forward;
  Tensor forward(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                 const AttentionMasks& memory_masks = {}) const {
    return run(x, masks, memory, memory_masks);
  }
};

/// Layers, each with initial weights of its own, and then an optional norm.
class TransformerEncoder : public Module {
 public:
  TransformerEncoder(const TransformerLayerOptions& layer, int64_t num_layers,
                     const ModulePtr& norm = nullptr);
  Tensor forward(const Tensor& x) override { return forward(x, {}); }
  Tensor forward(const Tensor& x, const AttentionMasks& masks) const;

 private:
  ChildOf<ModuleList> layers_;
  Child norm_;
};

class TransformerDecoder : public Module {
 public:
  TransformerDecoder(const TransformerLayerOptions& layer, int64_t num_layers,
                     const ModulePtr& norm = nullptr);
  using Module::forward;
  Tensor forward(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                 const AttentionMasks& memory_masks = {}) const;

 private:
  ChildOf<ModuleList> layers_;
  Child norm_;
};

std::shared_ptr<TransformerEncoderLayer> transformer_encoder_layer(
    const TransformerLayerOptions& options);
std::shared_ptr<TransformerDecoderLayer> transformer_decoder_layer(
    const TransformerLayerOptions& options);
std::shared_ptr<TransformerEncoder> transformer_encoder(const TransformerLayerOptions& layer,
                                                        int64_t num_layers,
                                                        const ModulePtr& norm = nullptr);
std::shared_ptr<TransformerDecoder> transformer_decoder(const TransformerLayerOptions& layer,
                                                        int64_t num_layers,
                                                        const ModulePtr& norm = nullptr);

}  // namespace stretto::nn

#pragma GCC visibility pop
