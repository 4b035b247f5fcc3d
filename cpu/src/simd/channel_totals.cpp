#include "simd/channel_totals.h"

#include <algorithm>
#include <utility>

#include "support/check.h"

namespace stretto::cpu::simd {

using namespace kernels;

ChannelRows::ChannelRows(int64_t rows, int64_t channels)
    : stride_(round_up(channels, widest_vector)), values_(Scratch::zeros(rows * stride_)) {}

ChannelRows::ChannelRows(const Tensor& values) {
  if (!values.defined()) return;
  const int64_t channels = values.size(-1);
  const int64_t rows = values.numel() / channels;
  *this = ChannelRows(rows, channels);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(values.data<float>() + row * channels, channels, (*this)[row]);
  }
}

ChannelRows gradient_coefficients(const NormGradient& gradient) {
  const int64_t channels = gradient.input.size(1);
  const double share = static_cast<double>(channels) / static_cast<double>(gradient.input.numel());
  const ChannelRows norm(gradient.norm);
  const ChannelRows sums(gradient.sums);
  ChannelRows rows(4, channels);
  for (int64_t c = 0; c < channels; ++c) {
    rows[0][c] = norm[norm_scale][c];
    if (sums.empty()) continue;
    const double factor = -share * norm[norm_scale][c];
    rows[1][c] = norm[norm_mean][c];
    rows[2][c] = static_cast<float>(factor * sums[1][c] * norm[norm_inverse_std][c]);
    rows[3][c] = static_cast<float>(factor * sums[0][c]);
  }
  return rows;
}

ChannelTotals::ChannelTotals(int64_t channels)
    : recent_(3, channels), first_(channels), second_(channels) {}

void ChannelTotals::carry_sums() {
  for (int64_t c = 0; c < std::ssize(first_); ++c) {
    first_[c] += std::exchange(first()[c], 0.0F);
    second_[c] += std::exchange(second()[c], 0.0F);
  }
}

void ChannelTotals::carry_moments(int64_t count) {
  const auto added = static_cast<double>(count);
  for (int64_t c = 0; c < std::ssize(first_); ++c) {
    const double sum = std::exchange(first()[c], 0.0F);
    const double squares = std::exchange(second()[c], 0.0F);
    const double offset = sum * (1 / added);
    merge_moments(c, added, pivot()[c] + offset, squares - sum * offset);
    pivot()[c] = static_cast<float>(first_[c]);
  }
  count_ += added;
}

// Chan's formula for the moments of two sets together.
void ChannelTotals::merge_moments(int64_t channel, double count, double mean, double squares) {
  const double distance = mean - first_[channel];
  const double share = count / (count_ + count);
  first_[channel] += distance * share;
  second_[channel] += squares + distance * distance * count_ * share;
}

void ChannelTotals::write_sums(std::span<const ChannelTotals> parts, const Tensor& norm,
                               const Tensor& sums) {
  const int64_t channels = sums.size(1);
  const float* inverse_std = norm.data<float>() + norm_inverse_std * channels;
  auto* result = sums.mutable_data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    double plain = 0;
    double weighted = 0;
    for (const ChannelTotals& part : parts) {
      plain += part.first_[c];
      weighted += part.second_[c];
    }
    result[c] = static_cast<float>(plain);
    result[channels + c] = static_cast<float>(weighted * inverse_std[c]);
  }
}

void ChannelTotals::write_moments(std::span<ChannelTotals> parts, const Tensor& moments) {
  const int64_t channels = moments.size(1);
  ChannelTotals& all = parts.front();
  for (const ChannelTotals& part : parts.subspan(1)) {
    for (int64_t c = 0; c < channels; ++c) {
      all.merge_moments(c, part.count_, part.first_[c], part.second_[c]);
    }
    all.count_ += part.count_;
  }
  auto* result = moments.mutable_data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    result[c] = static_cast<float>(all.first_[c]);
    result[channels + c] = static_cast<float>(std::max(all.second_[c], 0.0) / all.count_);
  }
}

std::vector<ChannelTotals> make_totals(int parts, int64_t channels) {
  std::vector<ChannelTotals> totals;
  totals.reserve(parts);
  for (int part = 0; part < parts; ++part) totals.emplace_back(channels);
  return totals;
}

}  // namespace stretto::cpu::simd
