#include "convolution/weights.h"

#include <algorithm>
#include <array>
#include <vector>

#include "convolution/kept_weights.h"
#include "core/memory/host_source.h"
#include "simd/conversion.h"
#include "threads.h"

namespace stretto::cpu::convolution {
namespace {

/// A panel for each tap of the kernel.
using Taps = std::array<float, longest_side * longest_side * panel_width>;

/// A tensor of weights, indexed as the job's direction sees them.
template <class Element>
class WeightView {
 public:
  WeightView(const Job& job, const Tensor& weight, Element* data)
      : data_(data),
        source_stride_(weight.stride(job.is_backward ? 0 : 1)),
        result_stride_(weight.stride(job.is_backward ? 1 : 0)),
        results_(job.result_extent.channels) {
    for (int64_t row = 0; row < weight.size(2); ++row) {
      for (int64_t column = 0; column < weight.size(3); ++column) {
        tap_offsets_.push_back(row * weight.stride(2) + column * weight.stride(3));
      }
    }
  }

  int64_t taps_size() const { return std::ssize(tap_offsets_) * panel_width; }

  /// Calls `visit(weight, place)` with its place in Taps, for a channel of the source and a panel.
  template <class Visit>
  void for_each(int64_t source, int64_t panel, const Visit& visit) const {
    const int64_t count = simd::channels_in_panel(panel, results_);
    Element* first = data_ + source * source_stride_ + panel * panel_width * result_stride_;
    for (int64_t tap = 0; tap < std::ssize(tap_offsets_); ++tap) {
      Element* weights = first + tap_offsets_[tap];
#pragma GCC unroll 4
      for (int64_t c = 0; c < count; ++c) visit(weights[c * result_stride_], tap * panel_width + c);
    }
  }

 private:
  Element* data_;
  int64_t source_stride_;
  int64_t result_stride_;
  int64_t results_;
  std::vector<int64_t> tap_offsets_;
};

/// Calls `visit(source, panel, taps)` in parallel, with `taps` as room to work in.
template <class Visit>
void for_each_row(const Job& job, int64_t cost, const Visit& visit) {
  const int64_t depth = job.source_extent.channels;
  parallel_ranges(depth * panels_for(job.result_extent.channels), cost,
                  [&](int64_t begin, int64_t end) {
                    alignas(64) Taps taps{};
                    for (int64_t i = begin; i < end; ++i) visit(i % depth, i / depth, taps);
                  });
}

simd::Scratch pack(const Job& job, const Lowering& lowering) {
  const Matrices layout = weight_layout(job, lowering);
  simd::Scratch values(layout.size);
  const Matrices packed = layout.placed_at(values.data());
  const bool is_narrow = job.weight.dtype() != DType::float32;
  const Tensor weight = is_narrow ? simd::float_like(job.weight) : job.weight;
  if (is_narrow) simd::convert(job.weight, weight);

  const WeightView view(job, weight, weight.data<float>());
  for_each_row(job, lowering.sizes().weight_positions * panel_width,
               [&](int64_t source, int64_t panel, Taps& taps) {
                 if (simd::channels_in_panel(panel, job.result_extent.channels) < panel_width)
                   std::fill_n(taps.begin(), view.taps_size(), 0.0F);
                 view.for_each(source, panel,
                               [&](float value, int64_t place) { taps[place] = value; });
                 lowering.pack(taps.data(), packed.at(0, panel, source), packed.position_stride);
               });
  return values;
}

}  // namespace

Matrices weight_layout(const Job& job, const Lowering& lowering) {
  return {lowering.sizes().weight_positions, job.source_extent.channels,
          job.result_extent.channels};
}

simd::Scratch packed_weights(const Job& job, const Lowering& lowering) {
  constexpr int64_t enough_tiles = 512;  // To make packing a small part of the work.
  const Lowering::Sizes sizes = lowering.sizes();
  // A guest could not spare the memory.
  const bool is_worth_keeping = job.weight_may_recur && HostSource::active == nullptr &&
                                sizes.strips * sizes.tiles_per_strip < enough_tiles;
  return is_worth_keeping
             ? kept_weights(job.weight, sizes.weight_positions, [&] { return pack(job, lowering); })
             : pack(job, lowering);
}

void unpack_weight_gradient(const Job& job, const Lowering& lowering,
                            std::span<const Matrices> parts) {
  const bool is_narrow = job.grad_weight.dtype() != DType::float32;
  const Tensor gradient = is_narrow ? simd::float_like(job.grad_weight) : job.grad_weight;
  const WeightView view(job, gradient, gradient.mutable_data<float>());
  for_each_row(
      job, lowering.sizes().weight_positions * panel_width * std::ssize(parts),
      [&](int64_t source, int64_t panel, Taps& taps) {
        std::fill_n(taps.begin(), view.taps_size(), 0.0F);
        for (const Matrices& part : parts)
          lowering.add_unpacked(part.at(0, panel, source), part.position_stride, taps.data());
        view.for_each(source, panel, [&](float& value, int64_t place) { value = taps[place]; });
      });
  if (is_narrow) simd::convert(gradient, job.grad_weight);
}

}  // namespace stretto::cpu::convolution
