#include <algorithm>

#include "convolution/lowering.h"
#include "families.h"
#include "stretto/core/kernel_policy.h"

// Turns each kernel's arguments into a Job, and says which calls each lowering takes.
namespace stretto::cpu::convolution {
namespace {

using namespace kernels;
using simd::Reading;
using simd::Writing;
using Lower = std::unique_ptr<Lowering> (*)(const Job&);

Extent extent_of(const Tensor& images) { return {images.size(2), images.size(3), images.size(1)}; }

template <class Kernel>
Job forward_job(const Kernel& k, const Reading& input, const Writing& output) {
  return {.geometry = k.geometry,
          .images = k.input.size(0),
          .source_extent = extent_of(k.input),
          .result_extent = extent_of(k.output),
          .source = input,
          .result = output,
          .weight = k.weight};
}

template <class Kernel>
Job backward_job(const Kernel& k, const Tensor& like_output, const Reading& grad_output,
                 const Reading& input) {
  Job job{.is_backward = true,
          .geometry = k.geometry,
          .images = k.input.size(0),
          .source_extent = extent_of(like_output),
          .result_extent = extent_of(k.input),
          .source = grad_output,
          .weight = k.weight,
          .grad_weight = k.grad_weight};
  if (k.grad_input.defined()) job.result = Writing(k.input, k.grad_input);
  if (k.grad_weight.defined()) job.partner = input;
  return job;
}

void run(const Conv2d& k, Lower lower) {
  Writing output(k.output, k.output);
  if (k.bias.defined()) output.bias = k.bias.to_vector();
  const Job job = forward_job(k, Reading::plain(k.input), output);
  convolve(job, *lower(job));
}

void run(const Conv2dBackward& k, Lower lower) {
  const Job job =
      backward_job(k, k.grad_output, Reading::plain(k.grad_output), Reading::plain(k.input));
  convolve(job, *lower(job));
}

void run(const FusedConv2d& k, Lower lower) {
  Writing output(k.output, k.output);
  output.wants_moments = k.moments.defined();
  Job job = forward_job(k, Reading::normalized(k.input, k.input_norm, k.residual, true), output);
  job.source_copy = simd::mutable_data_or_null(k.activation);
  job.source.rounds = k.activation.defined();
  job.weight_may_recur = !k.moments.defined();
  simd::ChannelTotals totals = convolve(job, *lower(job));
  if (k.moments.defined()) totals.write_moments(k.moments);
}

void run(const FusedConv2dBackward& k, Lower lower) {
  Job job = backward_job(k, k.grad_output.grad, Reading::norm_gradient(k.grad_output),
                         k.activation.defined()
                             ? Reading::plain(k.activation)
                             : Reading::normalized(k.input, k.input_norm, k.residual, true));
  if (job.result) {
    job.result->addend = simd::data_or_null(k.addend);
    if (k.input_norm.defined())
      job.result->reduce_for_norm(k.input, k.input_norm, k.residual, k.activation, true);
  }
  simd::ChannelTotals totals = convolve(job, *lower(job));
  if (k.input_norm.defined()) totals.write_sums(k.input_norm, k.input_sums);
}

/// A block is never less than one strip, for which each thread has a matrix for every tap.
bool has_short_strips(const Tensor& input, const Tensor& weight) {
  constexpr int64_t most_pixels = 8192;
  constexpr int64_t most_floats = int64_t{1} << 24;
  const int64_t channels = std::max(weight.size(0), weight.size(1));
  return input.size(3) <= most_pixels &&
         input.size(3) * weight.size(2) * weight.size(3) * channels <= most_floats;
}

template <class Kernel>
bool is_plain(const Kernel& k) {
  const auto& [stride, padding, dilation, groups] = k.geometry;
  return simd::is_pixel_type(k.input.dtype()) && dilation == 1 && groups == 1 &&
         padding.height < k.weight.size(2) && padding.width < k.weight.size(3) &&
         has_short_strips(k.input, k.weight);
}

template <class Kernel>
bool suits_winograd(const Kernel& k) {
  // The transformed weights come to 300 MB here, and so does each copy of their gradient.
  constexpr int64_t most_channel_pairs = int64_t{2048} * 1024;
  return is_plain(k) && k.weight.size(2) == 3 && k.weight.size(3) == 3 && k.geometry.stride == 1 &&
         k.weight.size(0) * k.weight.size(1) <= most_channel_pairs;
}

template <class Kernel>
bool suits_direct(const Kernel& k) {
  const Size2d stride = k.geometry.stride;
  if constexpr (std::is_same_v<Kernel, FusedConv2d>) {
    if (k.activation.defined() && stride != 1) return false;  // It might not read every pixel.
  }
  return is_plain(k) && std::max({k.weight.size(2), k.weight.size(3), stride.height,
                                  stride.width}) <= longest_side;
}

template <class... Kernels>
void add_lowering(Table& table, const char* name, Lower lower, const auto& claims) {
  (table.add<Kernels>({.name = name,
                       .claims = claims,
                       .run = [lower](const Kernels& k, Stream) { run(k, lower); }}),
   ...);
}

void add_all(Table& table, const char* name, Lower lower, const auto& claims) {
  add_lowering<Conv2d, Conv2dBackward, FusedConv2d, FusedConv2dBackward>(table, name, lower,
                                                                         claims);
}

}  // namespace

void add_kernels(Table& table, bool (*is_better_served)(const Tensor& weight)) {
  add_all(table, "direct", direct, [=](const auto& k) {
    // It takes over Winograd's calls, so a chain that was fused under one policy has its backward
    // pass under the other.
    const bool stands_in = kernel_policy().direct_convolution && suits_winograd(k);
    return suits_direct(k) && (stands_in || !is_better_served(k.weight));
  });
  add_all(table, "winograd", winograd,
          [](const auto& k) { return !kernel_policy().direct_convolution && suits_winograd(k); });
}

}  // namespace stretto::cpu::convolution
