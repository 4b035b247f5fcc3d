#pragma once

#include "stretto/nn/bert.h"

namespace stretto::nn {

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

/// Normal weights and no biases, for a linear layer or an embedding, and all those below a module.
void initialize_as_bert(const Module& root, double deviation);

}  // namespace stretto::nn
