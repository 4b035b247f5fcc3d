#include "inference/packing.h"

#include <bit>
#include <cmath>

#include "convolution/winograd_tiles.h"
#include "core/fixed_weights.h"
#include "inference/panels.h"
#include "threads.h"

namespace stretto::cpu::inference {
namespace {

using convolution::points;
using simd::panel_width;
using Parameters = std::array<Tensor, PackedConv2d::count>;

/// The norm and the bias as a factor and an offset for each channel.
struct FoldedNorm {
  FoldedNorm(const Parameters& parameters, double eps) {
    const auto values_or = [&](PackedConv2d::Parameter which, double usual) {
      const Tensor& given = parameters[which];
      return given.defined() ? given.to_vector<double>()
                             : std::vector(parameters[0].size(0), usual);
    };
    factors = values_or(PackedConv2d::norm_weight, 1);
    offsets = values_or(PackedConv2d::norm_bias, 0);
    const std::vector<double> bias = values_or(PackedConv2d::bias, 0);
    const std::vector<double> mean = values_or(PackedConv2d::mean, 0);
    const std::vector<double> variance = values_or(PackedConv2d::variance, 1);
    for (size_t i = 0; i < factors.size(); ++i) {
      factors[i] /= std::sqrt(variance[i] + eps);
      offsets[i] += (bias[i] - mean[i]) * factors[i];
    }
  }

  std::vector<double> factors;
  std::vector<double> offsets;
};

/// Gives one input channel's weights for some outputs, tap by tap.
class TapReader {
 public:
  TapReader(const Tensor& weight, const FoldedNorm& norm)
      : weight_(weight), values_(weight.data<float>()), norm_(norm) {
    const bool has_plane = weight.dim() == 4;
    for (int64_t y = 0; y < (has_plane ? weight.size(2) : 1); ++y) {
      for (int64_t x = 0; x < (has_plane ? weight.size(3) : 1); ++x)
        places_.push_back(has_plane ? y * weight.stride(2) + x * weight.stride(3) : 0);
    }
  }

  void read(int64_t first_output, int64_t input, int64_t count, float* to, int64_t tap_step) const {
    const int64_t output_step = weight_.stride(0);
    const int64_t present = std::min(count, weight_.size(0) - first_output);
    for (const int64_t place : places_) {
      const int64_t first = first_output * output_step + input * weight_.stride(1) + place;
      for (int64_t i = 0; i < count; ++i)
        to[i] = i < present ? static_cast<float>(values_[first + i * output_step] *
                                                 norm_.factors[first_output + i])
                            : 0;
      to += tap_step;
    }
  }

 private:
  const Tensor& weight_;
  const float* values_;
  const FoldedNorm& norm_;
  std::vector<int64_t> places_;
};

void pack_for_winograd(const TapReader& reader, int64_t first_output, int64_t inputs, int64_t width,
                       int64_t tile_size, float* panel) {
  alignas(64) std::array<float, 9 * panel_width> taps{};
  alignas(64) std::array<float, points * points * panel_width> transformed{};
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t column = 0; column < width; column += panel_width) {
      reader.read(first_output + column, input, panel_width, taps.data(), panel_width);
      convolution::transform_weights(taps.data(), false, transformed.data(), panel_width);
      for (int64_t point = 0, used = 0; point < points * points; ++point) {
        if (!convolution::uses_point(tile_size, point / points) ||
            !convolution::uses_point(tile_size, point % points))
          continue;
        std::copy_n(&transformed[point * panel_width], std::min(panel_width, width - column),
                    panel + (used++ * inputs + input) * width + column);
      }
    }
  }
}

}  // namespace

Panels::Panels(const Parameters& parameters, double eps, int64_t tile_size)
    : width_(panel_columns()), count_(ceil_div(parameters[0].size(0), width_)) {
  const Tensor& weight = parameters[0];
  const int64_t inputs = weight.size(1);
  size_ = width_ * (tile_size > 0 ? (tile_size + 2) * (tile_size + 2) * inputs
                                  : weight.numel() / weight.size(0));
  const auto pack = [&] {
    const Tensor packed = Tensor::on_host({count_ * (width_ + size_)}, DType::float32);
    auto* biases = packed.mutable_data<float>();
    const FoldedNorm norm(parameters, eps);
    std::fill_n(biases, count_ * width_, 0);
    std::ranges::transform(norm.offsets, biases, [](double x) { return static_cast<float>(x); });
    const TapReader reader(weight, norm);
    parallel_for(count_, size_, [&](int64_t index) {
      float* panel = biases + count_ * width_ + index * size_;
      if (tile_size > 0)
        return pack_for_winograd(reader, index * width_, inputs, width_, tile_size, panel);
      for (int64_t input = 0; input < inputs; ++input)
        reader.read(index * width_, input, width_, panel + input * width_, inputs * width_);
    });
    return packed;
  };
  const int64_t form =
      int64_t{std::bit_cast<int32_t>(static_cast<float>(eps))} << 16 | width_ << 4 | tile_size;
  packed_ = FixedWeights::active->packed(parameters, form, pack);
  values_ = packed_.data<float>();
}

}  // namespace stretto::cpu::inference
