#pragma once

#include <vector>

#include "stretto/autograd/ops.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/rotary.h"

namespace stretto::nn {

/// What `transformers` calls a family's parts.
struct BertNames {
  const char* classes;  ///< How the names of its classes start.
  const char* encoder;
  const char* words;
  const char* layers;
  const char* transform;  ///< This and the next three predict tokens.
  const char* transform_norm;
  const char* token_bias;
  const char* decoder;
  const char* pooler;  ///< It comes before the classifier of a whole text.
  const char* classifier;
  std::vector<const char*> heads;  ///< How the names in any of its heads start.
};
const BertNames& names_of(const BertOptions& options);

inline bool is_modern(const BertOptions& options) {
  return options.model_type == BertFamily::modernbert;
}

class BertLayer : public Module {
 public:
  explicit BertLayer(const BertOptions& options);

  using Module::forward;
  /// With `wanted_rows`, it gives only those.
  Tensor forward(const Tensor& x, const PackedSequences& sequences, const Tensor& wanted_rows);

 private:
  ChildOf<SelfAttention> attention_;
  Child projection_;
  Child norm_;
  Child dropout_;
  Child feed_forward_;
};

/// What the layers of a ModernBERT share, for one batch.
struct ModernAttention {
  ModernAttention(const BertOptions& options, const Tensor& positions, PackedSequences sequences);

  PackedSequences sequences;
  Rotation global;
  Rotation local;
  Tensor window;  ///< A bias that hides far keys from a local layer; undefined if none is far.
};

/// Its norms come first, its positions are rotary, and its MLP is gated.
class ModernBertLayer : public Module {
 public:
  ModernBertLayer(const BertOptions& options, int64_t number);

  using Module::forward;
  Tensor forward(const Tensor& x, const ModernAttention& shared, const Tensor& wanted_rows) const;

 private:
  BertOptions options_;
  bool is_local_;
  Child attention_norm_;
  Child project_;
  Child mix_;
  Child mlp_norm_;
  Child widen_;
  Child narrow_;
};

/// A linear layer, an activation and a norm.
class HeadTransform : public Module {
 public:
  explicit HeadTransform(const BertOptions& options);
  Tensor forward(const Tensor& x) override;

 private:
  Activation activation_;
  Child dense_;
  Child norm_;
};

/// ModernBERT's have no bias.
ModulePtr bert_norm(const BertOptions& options);

inline Tensor rows_among(const Tensor& x, const Tensor& wanted_rows) {
  return wanted_rows.defined() ? index_select(x, 0, wanted_rows) : x;
}

/// Normal weights and no biases, for a linear layer or an embedding, and all those below a module.
void initialize_as_bert(const Module& root, double deviation);

}  // namespace stretto::nn
