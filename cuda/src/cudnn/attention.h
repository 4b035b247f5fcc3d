#pragma once

#include "stretto/core/kernels/attention.h"
#include "stretto/core/kernels/table.h"

namespace stretto::cuda::cudnn {

/// cuDNN takes the calls for which it has plans.
void add_attention(kernels::Table& table);

/// For a call that cuDNN has not taken. It gives each reason once.
void warn_of_slow_attention(const kernels::Attention& k);

}  // namespace stretto::cuda::cudnn
