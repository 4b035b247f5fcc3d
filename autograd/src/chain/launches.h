#pragma once

#include <cstdint>
#include <functional>

#include "stretto/autograd/chain.h"
#include "stretto/autograd/operation.h"
#include "stretto/core/kernels/convolution.h"

// The launches that a chain is made of. None of them is recorded.
namespace stretto {

/// Uninitialized statistics for `images`.
Tensor new_channel_rows(int64_t rows, const Tensor& images);

bool uses_batch_statistics(const BatchNormArguments& norm);
void check_norm(const BatchNormArguments& norm, const TensorSpec& images);
/// Without `moments`, which are of `count` values each, from the running statistics. With `offset`,
/// the norm makes of `images` what it would of them plus that, so a convolution's bias need never
/// be added. `run`, if it is given, is called in place of launching the kernel.
Tensor prepare_norm(const BatchNormArguments& arguments, const Tensor& images,
                    const Tensor& moments, int64_t count, const Tensor& offset,
                    const std::function<void(const kernels::BatchNormPrepare&)>& run = {});
/// That of such an offset, from BatchNormReduce's `sums`.
Tensor offset_gradient(const Tensor& sums, const Tensor& norm, bool has_batch_statistics);
Tensor apply_norm(const Tensor& input, const Tensor& norm, bool relu, const Tensor& residual);

/// Whether something claims the call, and it would not pass by a custom kernel for one of its
/// parts.
bool may_fuse(const kernels::FusedConv2d& kernel);

// Each launches the fused kernel if it may, and otherwise its unfused twin.

/// The twin has no `input_norm`: without the fused kernel, the activation is worth keeping.
void launch_whole_or_parts(const kernels::FusedConv2d& kernel);
void launch_whole_or_parts(const kernels::FusedConv2dBackward& kernel);

}  // namespace stretto
