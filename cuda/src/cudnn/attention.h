#pragma once

#include <cstdint>

#include "stretto/core/kernels/attention.h"

// cuDNN's attention operation, from version 9.17. It takes 16-bit sequences of one length, with or
// without padding, and has no causal mask, slopes or dropout.
namespace stretto::cuda::cudnn {

class Descriptor;

struct AttentionShape {
  DType dtype;
  int64_t sequences;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  bool has_padding;
};

Descriptor describe_attention(const AttentionShape& shape, bool is_backward);

// These return whether cuDNN had a plan, and so has done the work.
bool try_attention(const kernels::Attention& k, Stream stream);
bool try_attention(const kernels::AttentionBackward& k, Stream stream);

}  // namespace stretto::cuda::cudnn
