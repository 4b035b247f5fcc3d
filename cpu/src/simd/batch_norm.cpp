#include "stretto/core/kernels/batch_norm.h"

#include <algorithm>

#include "families.h"
#include "simd/channel_totals.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

// A few pixels are taken one vector of channels at a time. That keeps the channels' constants and
// sums in registers, while memory is still read nearly in order.
constexpr int64_t pixels_per_group = 16;
constexpr int64_t pixels_per_carry = 256;

/// One vector of channels in a group of pixels: offsets `first`, `first + step`, ... below `end`.
struct Column {
  int64_t channel;
  int64_t count;
  int64_t first;
  int64_t end;
  int64_t step;
};

template <class Visit>
HWY_INLINE void for_each_column(int64_t begin, int64_t end, int64_t channels, const Visit& visit) {
  for (int64_t pixel = begin; pixel < end; pixel += pixels_per_group) {
    const int64_t last = std::min(pixel + pixels_per_group, end);
    for (int64_t c = 0; c < channels; c += lanes) {
      visit(Column{c, std::min(lanes, channels - c), pixel * channels + c, last * channels,
                   channels});
    }
  }
}

void moments_range(const Tensor& input, ChannelTotals& totals, int64_t begin, int64_t end) {
  const int64_t channels = input.size(1);
  const auto* x = input.data<float>();
  std::copy_n(x + begin * channels, channels, totals.pivot());
  for (; begin < end; begin += pixels_per_carry) {
    const int64_t stop = std::min(begin + pixels_per_carry, end);
    for_each_column(begin, stop, channels, [&](Column column) HWY_ATTR {
      const Vec pivot = load(totals.pivot() + column.channel);
      PairOfSums sums;
      for (int64_t i = column.first; i < column.end; i += column.step) {
        const Vec deviation = hn::Sub(load(x + i, column.count), pivot);
        sums.add(deviation, deviation);
      }
      sums.add_into(totals, column.channel);
    });
    totals.carry_moments(stop - begin);
  }
}

void apply_range(const kernels::BatchNormApply& k, const ChannelRows& norm, int64_t begin,
                 int64_t end) {
  const auto* x = k.input.data<float>();
  const float* residual = floats_or_null(k.residual);
  auto* output = k.output.mutable_data<float>();
  const bool rectify = k.relu;
  for_each_column(begin, end, k.input.size(1), [=, &norm](Column column) HWY_ATTR {
    const Normalizer normalize(norm, column.channel);
    for (int64_t i = column.first; i < column.end; i += column.step) {
      Vec y = normalize(load(x + i, column.count));
      if (residual != nullptr) y = hn::Add(y, load(residual + i, column.count));
      store(rectify ? relu(y) : y, output + i, column.count);
    }
  });
}

void reduce_range(const kernels::BatchNormReduce& k, const ChannelRows& norm, ChannelTotals& totals,
                  int64_t begin, int64_t end) {
  const int64_t channels = k.input.size(1);
  const auto* input = k.input.data<float>();
  const auto* grad_output = k.grad_output.data<float>();
  const float* output = floats_or_null(k.output);
  float* grad = k.relu ? k.grad.mutable_data<float>() : nullptr;
  for (; begin < end; begin += pixels_per_carry) {
    const int64_t stop = std::min(begin + pixels_per_carry, end);
    for_each_column(begin, stop, channels, [=, &norm, &totals](Column column) HWY_ATTR {
      const Normalizer normalize(norm, column.channel);
      PairOfSums sums;
      for (int64_t i = column.first; i < column.end; i += column.step) {
        const Vec x = load(input + i, column.count);
        Vec g = load(grad_output + i, column.count);
        if (grad != nullptr) {
          g = relu_backward(g, output != nullptr ? load(output + i, column.count) : normalize(x));
          store(g, grad + i, column.count);
        }
        sums.add(g, hn::Sub(x, normalize.mean));
      }
      sums.add_into(totals, column.channel);
    });
    totals.carry_sums();
  }
}

void backward_range(const kernels::BatchNormBackward& k, const ChannelRows& coefficients,
                    int64_t begin, int64_t end) {
  const auto* x = k.gradient.input.data<float>();
  const auto* grad = k.gradient.grad.data<float>();
  auto* grad_input = k.grad_input.mutable_data<float>();
  for_each_column(begin, end, k.grad_input.size(1), [=, &coefficients](Column column) HWY_ATTR {
    const NormDifferentiator differentiate(coefficients, column.channel);
    for (int64_t i = column.first; i < column.end; i += column.step) {
      store(differentiate(load(grad + i, column.count), load(x + i, column.count)), grad_input + i,
            column.count);
    }
  });
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

using namespace kernels;

HWY_EXPORT(moments_range);
HWY_EXPORT(apply_range);
HWY_EXPORT(reduce_range);
HWY_EXPORT(backward_range);

int64_t pixels(const Tensor& images) { return images.numel() / images.size(1); }

void channel_moments(const ChannelMoments& k, Stream /*stream*/) {
  const int parts = parts_for(pixels(k.input), k.input.size(1));
  std::vector<ChannelTotals> totals = make_totals(parts, k.input.size(1));
  parallel_parts(pixels(k.input), parts, [&](int part, int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(moments_range)(k.input, totals[part], begin, end);
  });
  ChannelTotals::write_moments(totals, k.moments);
}

void batch_norm_apply(const BatchNormApply& k, Stream /*stream*/) {
  const ChannelRows norm(k.norm);
  parallel_ranges(pixels(k.input), k.input.size(1), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(apply_range)(k, norm, begin, end);
  });
}

void batch_norm_reduce(const BatchNormReduce& k, Stream /*stream*/) {
  const ChannelRows norm(k.norm);
  const int parts = parts_for(pixels(k.input), k.input.size(1));
  std::vector<ChannelTotals> totals = make_totals(parts, k.input.size(1));
  parallel_parts(pixels(k.input), parts, [&](int part, int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(reduce_range)(k, norm, totals[part], begin, end);
  });
  ChannelTotals::write_sums(totals, k.norm, k.sums);
}

void batch_norm_backward(const BatchNormBackward& k, Stream /*stream*/) {
  const ChannelRows coefficients = gradient_coefficients(k.gradient);
  parallel_ranges(pixels(k.grad_input), k.grad_input.size(1), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(backward_range)(k, coefficients, begin, end);
  });
}

}  // namespace

void add_batch_norm(Table& table) {
  const auto is_float32 = [](const auto& k) { return k.input.dtype() == DType::float32; };
  table.add<ChannelMoments>({.name = "simd", .claims = is_float32, .run = channel_moments});
  table.add<BatchNormApply>({.name = "simd", .claims = is_float32, .run = batch_norm_apply});
  table.add<BatchNormReduce>({.name = "simd", .claims = is_float32, .run = batch_norm_reduce});
  table.add<BatchNormBackward>({
      .name = "simd",
      .claims = [=](const BatchNormBackward& k) { return is_float32(k.gradient); },
      .run = batch_norm_backward,
  });
}

}  // namespace stretto::cpu::simd
#endif
