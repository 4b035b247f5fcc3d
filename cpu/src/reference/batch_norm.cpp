#include "stretto/core/kernels/batch_norm.h"

#include <cmath>

#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// Calls `work(c, for_each)` for each channel, where `for_each(visit)` calls `visit` with the
/// offset of each of the channel's elements.
template <class Work>
void for_each_channel(const Tensor& images, const Work& work) {
  const int64_t channels = images.size(1);
  const int64_t total = images.numel();
  parallel_for(channels, total / channels, [&](int64_t c) {
    work(c, [&](const auto& visit) {
      for (int64_t i = c; i < total; i += channels) visit(i);
    });
  });
}

double per_channel(const Tensor& images) {
  return static_cast<double>(images.numel()) / static_cast<double>(images.size(1));
}

void channel_moments(const ChannelMoments& k) {
  const In<double> input(k.input);
  const Out<double> moments(k.moments);
  for_each_channel(k.input, [&](int64_t c, const auto& for_each) {
    double sum = 0;
    for_each([&](int64_t i) { sum += input[i]; });
    const double mean = sum / per_channel(k.input);
    double squares = 0;
    for_each([&](int64_t i) { squares += (input[i] - mean) * (input[i] - mean); });
    moments(0, c) = mean;
    moments(1, c) = squares / per_channel(k.input);
  });
}

void batch_norm_prepare(const BatchNormPrepare& k) {
  with_float_type(k.norm.dtype(), [&]<class T>(T) {
    const In<T> moments(k.moments);
    const In<T> weight(k.weight);
    const In<T> bias(k.bias);
    const In<T> running_mean(k.running_mean);
    const In<T> running_var(k.running_var);
    const Out<T> new_mean(moments ? k.running_mean : Tensor());
    const Out<T> new_var(moments ? k.running_var : Tensor());
    const Out<T> norm(k.norm);
    const auto count = static_cast<double>(k.count);
    for (int64_t c = 0, channels = k.norm.size(1); c < channels; ++c) {
      const double mean = moments ? moments(0, c) : running_mean(c);
      const double variance = moments ? moments(1, c) : running_var(c);
      const double inverse_std = 1 / std::sqrt(variance + k.eps);
      const auto scale = static_cast<T>(inverse_std * (weight ? weight(c) : 1));
      norm(norm_mean, c) = static_cast<T>(mean);
      norm(norm_inverse_std, c) = static_cast<T>(inverse_std);
      norm(norm_scale, c) = scale;
      norm(norm_shift, c) = static_cast<T>((bias ? bias(c) : 0) - mean * scale);
      if (!new_mean) continue;
      const double unbiased = variance * count / (count - 1);
      new_mean(c) = static_cast<T>(std::lerp(double{running_mean(c)}, mean, k.momentum));
      new_var(c) = static_cast<T>(std::lerp(double{running_var(c)}, unbiased, k.momentum));
    }
  });
  if (k.moments.defined() && k.batches_tracked.defined()) {
    ++*k.batches_tracked.mutable_data<int64_t>();
  }
}

void batch_norm_apply(const BatchNormApply& k) {
  const In<double> input(k.input);
  const In<double> norm(k.norm);
  const In<double> residual(k.residual);
  const Out<double> output(k.output);
  for_each_channel(k.input, [&](int64_t c, const auto& for_each) {
    for_each([&](int64_t i) {
      const double y =
          input[i] * norm(norm_scale, c) + norm(norm_shift, c) + (residual ? residual[i] : 0);
      output[i] = k.relu && y < 0 ? 0 : y;
    });
  });
}

void batch_norm_reduce(const BatchNormReduce& k) {
  const In<double> input(k.input);
  const In<double> norm(k.norm);
  const In<double> output(k.output);
  const In<double> grad_output(k.grad_output);
  const Out<double> grad(k.grad);
  const Out<double> sums(k.sums);
  for_each_channel(k.input, [&](int64_t c, const auto& for_each) {
    double plain = 0;
    double weighted = 0;
    for_each([&](int64_t i) {
      const double y = output ? output[i] : input[i] * norm(norm_scale, c) + norm(norm_shift, c);
      const double g = !k.relu || y > 0 ? grad_output[i] : 0;
      if (k.relu) grad[i] = g;
      plain += g;
      weighted += g * (input[i] - norm(norm_mean, c)) * norm(norm_inverse_std, c);
    });
    sums(0, c) = plain;
    sums(1, c) = weighted;
  });
}

void batch_norm_backward(const BatchNormBackward& k) {
  const In<double> input(k.gradient.input);
  const In<double> norm(k.gradient.norm);
  const In<double> grad(k.gradient.grad);
  const In<double> sums(k.gradient.sums);
  const Out<double> grad_input(k.grad_input);
  const double count = per_channel(k.grad_input);
  for_each_channel(k.grad_input, [&](int64_t c, const auto& for_each) {
    for_each([&](int64_t i) {
      const double normalized = (input[i] - norm(norm_mean, c)) * norm(norm_inverse_std, c);
      const double via_statistics = sums ? (sums(0, c) + sums(1, c) * normalized) / count : 0;
      grad_input[i] = norm(norm_scale, c) * (grad[i] - via_statistics);
    });
  });
}

}  // namespace

void add_batch_norm(Table& table) {
  add(table, channel_moments);
  add(table, batch_norm_prepare);
  add(table, batch_norm_apply);
  add(table, batch_norm_reduce);
  add(table, batch_norm_backward);
}

}  // namespace stretto::cpu::reference
