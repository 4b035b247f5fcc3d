#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "threads.h"
#include "winograd/job.h"
#include "winograd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "winograd/convolve.cpp"
#include <hwy/foreach_target.h>

#include "winograd/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::winograd::HWY_NAMESPACE {
namespace {

/// How many strips go through the stages together. Up to 64 channels, the tiles and the weights
/// should share the second-level cache. Beyond that the weights alone outgrow it, and more tiles
/// spread the cost of fetching them.
int64_t strips_per_block(const Job& job, const Strips& strips) {
  const int64_t channels = std::max(job.source_extent.channels, job.result_extent.channels);
  const int64_t tiles = channels > 16 && channels <= 64 ? 16 : 32;
  return std::max<int64_t>(1, tiles / strips.tiles);
}

void pack_weights(const Job& job, const Matrices& packed, int64_t source) {
  const int64_t channels = job.result_extent.channels;
  for (int64_t c = 0; c < channels; c += lanes) {
    std::array<std::array<float, lanes>, 9> taps{};
    for (int64_t lane = 0; lane < std::min(lanes, channels - c); ++lane) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        taps[tap][lane] = job.weight(source, c + lane, tap / 3, tap % 3);
      }
    }
    transform_square<3, 6, transform_weights>(
        [&](int64_t row, int64_t column) HWY_ATTR { return load(taps[row * 3 + column].data()); },
        Square(packed, c / lanes, source));
  }
}

void unpack_weight_gradient(const Job& job, std::span<const Matrices> parts, int64_t source) {
  const int64_t channels = job.result_extent.channels;
  for (int64_t c = 0; c < channels; c += lanes) {
    std::array<std::array<float, lanes>, 9> taps{};
    for (const Matrices& part : parts) {
      transform_square<6, 3, restore_weights>(Square(part, c / lanes, source),
                                              [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
                                                add_to(value, taps[row * 3 + column].data());
                                              });
    }
    for (int64_t lane = 0; lane < std::min(lanes, channels - c); ++lane) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        job.grad_weight(source, c + lane, tap / 3, tap % 3) = taps[tap][lane];
      }
    }
  }
}

/// One thread's strips, a block at a time.
void convolve_strips(const Job& job, const Matrices& weights, Matrices& grad_weights,
                     simd::ChannelTotals& totals, int64_t begin, int64_t end) {
  const Strips strips(job);
  const int64_t block = std::min(strips_per_block(job, strips), end - begin);
  const int64_t depth = job.source_extent.channels;
  const Matrices sources(block * strips.tiles, depth);
  const Matrices products(block * strips.tiles, job.result_extent.channels);
  sources.clear();  // A product takes whole groups of rows, and stale ones might be subnormal.
  const bool wants_result = job.result != nullptr;
  const bool wants_grad_weight = job.grad_weight.data != nullptr;
  if (wants_grad_weight) {
    grad_weights = Matrices(round_up(depth, lanes), job.result_extent.channels);
    grad_weights.clear();
  }
  SourceReader reader(job, strips);
  ResultWriter writer(job, strips, totals);

  for (int64_t first = begin; first < end; first += block) {
    const int64_t last = std::min(first + block, end);
    const int64_t tiles = (last - first) * strips.tiles;
    const int64_t result_begin = strips.offset(first, job.result_extent);
    const int64_t result_end = strips.offset(last, job.result_extent);
    Prefetcher for_writer(positions);
    for (const float* images : {job.partner, job.addend, static_cast<const float*>(job.result)}) {
      for_writer.add(images, result_begin, result_end);
    }
    Prefetcher for_reader(positions);
    for (const float* images : {job.source, job.norm_input}) {
      for_reader.add(images, strips.offset(last, job.source_extent),
                     strips.offset(std::min(last + block, end) - 1, job.source_extent,
                                   patch_size - job.padding.height));
    }

    for (int64_t strip = first; strip < last; ++strip) {
      reader.read(strip, sources, (strip - first) * strips.tiles);
    }
    for (int64_t position = 0; wants_result && position < positions; ++position) {
      for_writer.step();
      if (!wants_grad_weight) for_reader.step();
      multiply(Product{sources, weights, products, tiles, depth}, position);
    }
    for (int64_t strip = first; strip < last; ++strip) {
      writer.write(strip, products, (strip - first) * strips.tiles);
    }
    for (int64_t position = 0; wants_grad_weight && position < positions; ++position) {
      for_reader.step();
      multiply(TransposedProduct{sources, products, grad_weights, depth, tiles}, position);
    }

    if (job.wants_moments) {
      totals.carry_moments((result_end - result_begin) / job.result_extent.channels);
    }
    if (!job.partner_norm.empty()) totals.carry_sums();
  }
}

std::vector<simd::ChannelTotals> convolve_all(const Job& job) {
  const int64_t depth = job.source_extent.channels;
  const int64_t channels = job.result_extent.channels;
  Matrices weights;
  if (job.result != nullptr) {
    weights = Matrices(depth, channels);
    parallel_for(depth, positions * channels,
                 [&](int64_t source) { pack_weights(job, weights, source); });
  }

  const Strips strips(job);
  const int parts = parts_for(strips.count, strips.tiles * positions * (depth + channels));
  std::vector<simd::ChannelTotals> totals = simd::make_totals(parts, channels);
  std::vector<Matrices> grad_weights(parts);
  parallel_parts(strips.count, parts, [&](int part, int64_t begin, int64_t end) {
    convolve_strips(job, weights, grad_weights[part], totals[part], begin, end);
  });

  if (job.grad_weight.data != nullptr) {
    parallel_for(depth, positions * channels * parts,
                 [&](int64_t source) { unpack_weight_gradient(job, grad_weights, source); });
  }
  return totals;
}

}  // namespace
}  // namespace stretto::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::winograd {

HWY_EXPORT(convolve_all);

std::vector<simd::ChannelTotals> convolve(const Job& job) {
  return HWY_DYNAMIC_DISPATCH(convolve_all)(job);
}

}  // namespace stretto::cpu::winograd
#endif
