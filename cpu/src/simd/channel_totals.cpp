#include "simd/channel_totals.h"

#include <algorithm>
#include <utility>

#include "stretto/core/kernels/batch_norm.h"

namespace stretto::cpu::simd {
namespace {

constexpr int64_t pixels_per_carry = 256;

}  // namespace

void PanelTotals::added_moments(int64_t pixels) {
  recent_ += pixels;
  if (recent_ >= pixels_per_carry) carry_moments();
}

void PanelTotals::added_sums(int64_t pixels) {
  recent_ += pixels;
  if (recent_ >= pixels_per_carry) carry_sums();
}

void PanelTotals::carry_sums() {
  for (int64_t c = 0; c < panel_width; ++c) {
    first_[c] += std::exchange(first[c], 0.0F);
    second_[c] += std::exchange(second[c], 0.0F);
  }
  recent_ = 0;
}

void PanelTotals::carry_moments() {
  if (recent_ == 0) return;
  const auto count = static_cast<double>(std::exchange(recent_, 0));
  Doubles means{};
  Doubles squares{};
  for (int64_t c = 0; c < panel_width; ++c) {
    const double sum = std::exchange(first[c], 0.0F);
    const double offset = sum * (1 / count);
    means[c] = pivot[c] + offset;
    squares[c] = std::exchange(second[c], 0.0F) - sum * offset;
  }
  merge_moments(count, means, squares);
  for (int64_t c = 0; c < panel_width; ++c) pivot[c] = static_cast<float>(first_[c]);
}

// Chan's formula for the moments of two sets together.
void PanelTotals::merge_moments(double count, const Doubles& means, const Doubles& squares) {
  if (count == 0) return;
  const double share = count / (count_ + count);
  for (int64_t c = 0; c < panel_width; ++c) {
    const double distance = means[c] - first_[c];
    first_[c] += distance * share;
    second_[c] += squares[c] + distance * distance * count_ * share;
  }
  count_ += count;
}

void ChannelTotals::write_sums(const Tensor& norm, const Tensor& sums) {
  for (PanelTotals& totals : totals_) totals.carry_sums();
  const int64_t channels = sums.size(1);
  const float* inverse_std = norm.data<float>() + kernels::norm_inverse_std * channels;
  auto* result = sums.mutable_data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    double plain = 0;
    double weighted = 0;
    for (int64_t i = c / panel_width; i < std::ssize(totals_); i += panels_) {
      plain += totals_[i].first_[c % panel_width];
      weighted += totals_[i].second_[c % panel_width];
    }
    result[c] = static_cast<float>(plain);
    result[channels + c] = static_cast<float>(weighted * inverse_std[c]);
  }
}

void ChannelTotals::write_moments(const Tensor& moments) {
  for (int64_t i = 0; i < std::ssize(totals_); ++i) {
    PanelTotals& part = totals_[i];
    part.carry_moments();
    if (i >= panels_) totals_[i % panels_].merge_moments(part.count_, part.first_, part.second_);
  }
  const int64_t channels = moments.size(1);
  auto* result = moments.mutable_data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    const PanelTotals& all = totals_[c / panel_width];
    result[c] = static_cast<float>(all.first_[c % panel_width]);
    result[channels + c] =
        static_cast<float>(std::max(all.second_[c % panel_width], 0.0) / all.count_);
  }
}

}  // namespace stretto::cpu::simd
