#include <algorithm>

#include "families.h"
#include "stretto/core/kernels/convolution.h"
#include "winograd/job.h"

namespace stretto::cpu::winograd {
namespace {

using namespace kernels;
using simd::ChannelRows;
using simd::ChannelTotals;

// Each thread keeps 36 sums for every pair of channels, which comes to 38 MB here.
constexpr int64_t most_channel_pairs = int64_t{512} * 512;
// Below this, most of each tile is wasted and the direct method does less work.
constexpr int64_t least_side = 3;

template <class Kernel>
bool suits(const Kernel& k) {
  const auto& [stride, padding, dilation, groups] = k.geometry;
  return k.input.dtype() == DType::float32 && k.weight.size(2) == 3 && k.weight.size(3) == 3 &&
         stride == 1 && dilation == 1 && groups == 1 &&
         std::max(padding.height, padding.width) <= 2 &&
         std::min(k.input.size(2), k.input.size(3)) >= least_side &&
         k.weight.size(0) * k.weight.size(1) <= most_channel_pairs;
}

Extent extent_of(const Tensor& images) { return {images.size(2), images.size(3), images.size(1)}; }

template <class Float>
WeightView<Float> flipped_and_transposed(Float* data, const Tensor& weight) {
  if (data == nullptr) return {};
  const Shape& strides = weight.strides();
  return {data + 2 * strides[2] + 2 * strides[3], strides[0], strides[1], -strides[2], -strides[3]};
}

template <class Kernel>
Job forward_job(const Kernel& k) {
  const Shape& strides = k.weight.strides();
  return {
      .images = k.input.size(0),
      .source_extent = extent_of(k.input),
      .result_extent = extent_of(k.output),
      .padding = k.geometry.padding,
      .source = simd::floats_or_null(k.input),
      .weight = {simd::floats_or_null(k.weight), strides[1], strides[0], strides[2], strides[3]},
      .result = simd::mutable_floats_or_null(k.output),
  };
}

template <class Kernel>
Job backward_job(const Kernel& k, const Tensor& grad_output) {
  return {
      .images = k.input.size(0),
      .source_extent = extent_of(grad_output),
      .result_extent = extent_of(k.input),
      .padding = {2 - k.geometry.padding.height, 2 - k.geometry.padding.width},
      .source = grad_output.data<float>(),
      .weight = flipped_and_transposed(simd::floats_or_null(k.weight), k.weight),
      .result = simd::mutable_floats_or_null(k.grad_input),
      .partner = simd::floats_or_null(k.input),
      .grad_weight =
          flipped_and_transposed(simd::mutable_floats_or_null(k.grad_weight), k.grad_weight),
  };
}

void conv2d(const Conv2d& k, Stream /*stream*/) {
  Job job = forward_job(k);
  job.bias = ChannelRows(k.bias);
  convolve(job);
}

void conv2d_backward(const Conv2dBackward& k, Stream /*stream*/) {
  convolve(backward_job(k, k.grad_output));
}

void fused_conv2d(const FusedConv2d& k, Stream /*stream*/) {
  Job job = forward_job(k);
  job.source_norm = ChannelRows(k.input_norm);
  job.wants_moments = k.moments.defined();
  std::vector<ChannelTotals> totals = convolve(job);
  if (job.wants_moments) ChannelTotals::write_moments(totals, k.moments);
}

void fused_conv2d_backward(const FusedConv2dBackward& k, Stream /*stream*/) {
  Job job = backward_job(k, k.grad_output.grad);
  job.source_gradient = simd::gradient_coefficients(k.grad_output);
  job.norm_input = k.grad_output.input.data<float>();
  job.addend = simd::floats_or_null(k.addend);
  job.partner_norm = ChannelRows(k.input_norm);
  const std::vector<ChannelTotals> totals = convolve(job);
  if (k.input_norm.defined()) ChannelTotals::write_sums(totals, k.input_norm, k.input_sums);
}

template <class Kernel>
void add(Table& table, void (*run)(const Kernel&, Stream)) {
  table.add<Kernel>({.name = "winograd", .claims = suits<Kernel>, .run = run});
}

}  // namespace

void add_convolution(Table& table) {
  add(table, conv2d);
  add(table, conv2d_backward);
  add(table, fused_conv2d);
  add(table, fused_conv2d_backward);
}

}  // namespace stretto::cpu::winograd
