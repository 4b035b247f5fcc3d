#pragma once

#include <array>
#include <string>

#include "stretto/core/kernels/table.h"
#include "stretto/core/tensor.h"

// Each family of kernels adds itself to a table through one of these.
namespace stretto::cpu {

namespace reference {
void add_attention(kernels::Table& table);
void add_batch_norm(kernels::Table& table);
void add_batching(kernels::Table& table);
void add_convolution(kernels::Table& table);
void add_elementwise(kernels::Table& table);
void add_indexing(kernels::Table& table);
void add_matmul(kernels::Table& table);
void add_optimizer(kernels::Table& table);
void add_ordering(kernels::Table& table);
void add_planes(kernels::Table& table);
void add_random(kernels::Table& table);
void add_reduction(kernels::Table& table);
void add_rows(kernels::Table& table);
void add_softmax(kernels::Table& table);
void add_spatial(kernels::Table& table);
}  // namespace reference

/// Runs 16-bit tensors through whichever float32 kernels the table has by then.
void add_widened(kernels::Table& table);

namespace onednn {
void add_convolution(kernels::Table& table);
void add_matmul(kernels::Table& table);
std::string version();
/// Whether its convolution is faster than our direct one, for these weights.
bool is_faster_for(const Tensor& weight);
bool is_faster_for_product(const Tensor& left, const Tensor& right);
}  // namespace onednn

namespace simd {
void add_batch_norm(kernels::Table& table);
void add_conversion(kernels::Table& table);
void add_activations(kernels::Table& table);
void add_attention(kernels::Table& table);
void add_cross_entropy(kernels::Table& table);
void add_depthwise(kernels::Table& table);
void add_elementwise(kernels::Table& table);
void add_fused(kernels::Table& table);
void add_layer_norm(kernels::Table& table);
void add_lstm(kernels::Table& table);
void add_max_pool(kernels::Table& table);
void add_peak(kernels::Table& table);
void add_planes(kernels::Table& table);
void add_random(kernels::Table& table);
void add_reduction(kernels::Table& table);
void add_resample(kernels::Table& table);
void add_softmax(kernels::Table& table);
void add_transposition(kernels::Table& table);
/// It leaves alone the factors that `is_better_served` by what the table has.
void add_narrow_matmul(kernels::Table& table);
void add_matmul(kernels::Table& table,
                bool (*is_better_served)(const Tensor& left, const Tensor& right));

/// For the calls in which that tensor is float32.
template <class Kernel>
void add_for_float32(kernels::Table& table, void (*run)(const Kernel&, Stream),
                     Tensor Kernel::* tensor) {
  table.add<Kernel>(
      {.name = "simd",
       .claims = [tensor](const Kernel& k) { return (k.*tensor).dtype() == DType::float32; },
       .run = run});
}
}  // namespace simd

namespace inference {
void add_kernels(kernels::Table& table);
}  // namespace inference

namespace convolution {
/// The direct method leaves alone the weights that `is_better_served` by what the table has.
void add_kernels(kernels::Table& table, bool (*is_better_served)(const Tensor& weight));
}  // namespace convolution

/// From the most general to the most special, because the last to claim a call gets it. oneDNN's
/// kernels, and then our products and convolutions, come after these.
inline constexpr std::array families{reference::add_attention,   reference::add_batch_norm,
                                     reference::add_batching,    reference::add_convolution,
                                     reference::add_elementwise, reference::add_indexing,
                                     reference::add_matmul,      reference::add_optimizer,
                                     reference::add_ordering,    reference::add_planes,
                                     reference::add_random,      reference::add_reduction,
                                     reference::add_rows,        reference::add_softmax,
                                     reference::add_spatial,     simd::add_conversion,
                                     simd::add_activations,      simd::add_attention,
                                     simd::add_cross_entropy,    simd::add_layer_norm,
                                     simd::add_max_pool,         simd::add_peak,
                                     simd::add_planes,           simd::add_resample,
                                     simd::add_random,           simd::add_lstm,
                                     simd::add_elementwise,      simd::add_fused,
                                     simd::add_reduction,        simd::add_softmax,
                                     simd::add_transposition,    add_widened,
                                     simd::add_batch_norm,       simd::add_narrow_matmul,
                                     inference::add_kernels};

}  // namespace stretto::cpu
