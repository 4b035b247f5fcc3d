#include <algorithm>
#include <vector>

#include "convolution/division.h"
#include "convolution/lowering.h"
#include "convolution/weights.h"
#include "threads.h"

// A block of strips goes through three stages: it is read into matrices, multiplied, and written.
namespace stretto::cpu::convolution {
namespace {

/// The memory that one thread's blocks go through, before it is placed.
struct Workspace {
  Workspace(const Job& job, const Lowering::Sizes& sizes, int64_t strips)
      : buffer_size(sizes.buffer) {
    const int64_t rows = strips * sizes.tiles_per_strip;
    if (sizes.is_winograd && !job.partner) {
      // Each position's results go where the sources of the one before were, which the product has
      // just brought into the first-level cache.
      sources = results =
          Matrices(sizes.weight_positions + 1, rows,
                   std::max(job.source_extent.channels, job.result_extent.channels));
      sources_start = results.position_stride;
      matrices_size = results.size;
    } else {
      sources = Matrices(sizes.weight_positions, rows, job.source_extent.channels);
      results = Matrices(sizes.result_positions, rows, job.result_extent.channels);
      sources_start = results.size;
      matrices_size = results.size + sources.size;
    }
  }

  int64_t size() const { return matrices_size + buffer_size; }

  Matrices sources;
  Matrices results;  ///< The partner first, until the product replaces it.
  int64_t sources_start = 0;
  int64_t matrices_size = 0;
  int64_t buffer_size = 0;
};

/// What one thread does.
struct Share {
  const Job& job;
  const Lowering& lowering;
  Lowering::Sizes sizes;
  Range panels;         ///< Of the results.
  Range copied_panels;  ///< Of the source. It reads them all, but so may others.
  Matrices weights;
  Matrices grad_weights;
  Matrices sources;
  Matrices results;
  float* buffer;
  std::span<simd::PanelTotals> totals;

  void run(Range strips, int64_t per_block) const {
    std::fill_n(buffer, sizes.buffer, 0.0F);
    const auto block_at = [&](int64_t first) {
      return Range{first, std::min(first + per_block, strips.end)};
    };
    for (Range block = block_at(strips.begin); !block.empty(); block = block_at(block.end)) {
      read(block);
      multiply(block, block.begin > strips.begin, prefetcher_for(block, block_at(block.end)));
      for (int64_t panel = panels.begin; job.result && panel < panels.end; ++panel) {
        lowering.write_result(*job.result, {block, panel, results, buffer}, totals);
      }
    }
  }

  void read(Range block) const {
    for (int64_t panel = 0; panel < panels_for(job.source_extent.channels); ++panel) {
      lowering.read_source({block, panel, sources, buffer},
                           copied_panels.contains(panel) ? job.source_copy : nullptr);
    }
    for (int64_t panel = panels.begin; job.partner && panel < panels.end; ++panel) {
      lowering.read_partner(*job.partner, {block, panel, results, buffer});
    }
  }

  Product product(const Matrices& factor, int64_t position, Range terms, Range rows) const {
    return {sources, factor, results, job.source_extent.channels, position, terms, rows, panels};
  }

  void multiply(Range block, bool accumulate, simd::Prefetcher prefetcher) const {
    for (int64_t position = 0; position < sizes.result_positions; ++position) {
      const Range terms = lowering.terms(position);
      const Range rows = lowering.rows(block, position);
      if (job.partner)
        multiply_transposed(product(grad_weights, position, terms, rows), accumulate, prefetcher);
      if (job.result) convolution::multiply(product(weights, position, terms, rows), prefetcher);
    }
  }

  /// For what will be written of one block, and read of the next.
  simd::Prefetcher prefetcher_for(Range block, Range next) const {
    simd::Prefetcher prefetcher;
    // Lines that another thread is about to write are best left alone.
    const bool has_whole_pixels = panels.size() == panels_for(job.result_extent.channels);
    if (job.result && has_whole_pixels)
      job.result->prefetch(lowering.result_pixels(block), prefetcher);
    if (!next.empty()) {
      const Range pixels = lowering.source_pixels(next);
      job.source.prefetch(pixels, prefetcher);
      const int64_t pixel_bytes = job.source_extent.channels * size_of(job.source.dtype);
      if (has_whole_pixels)
        prefetcher.add(job.source_copy, pixels.begin * pixel_bytes, pixels.end * pixel_bytes);
      if (job.partner) job.partner->prefetch(lowering.result_pixels(next), prefetcher);
    }
    const Product typical = product(weights, 0, {0, 1}, lowering.rows(block, 0));
    prefetcher.spread_over(
        (job.result ? sizes.result_positions * prefetch_steps(typical, false) : 0) +
        (job.partner ? sizes.weight_positions * prefetch_steps(typical, true) : 0));
    return prefetcher;
  }
};

}  // namespace

simd::ChannelTotals convolve(const Job& job, const Lowering& lowering) {
  const Lowering::Sizes sizes = lowering.sizes();
  const Division division = divide(job, sizes);
  const int threads = division.strip_shares * division.panel_shares;
  const Workspace workspace(job, sizes, division.strips_per_block);
  const simd::Scratch workspaces(threads * workspace.size());

  const Matrices layout = weight_layout(job, lowering);
  const simd::Scratch packed = job.result ? packed_weights(job, lowering) : simd::Scratch();
  const simd::Scratch gradients =
      job.partner ? simd::Scratch(division.strip_shares * layout.size) : simd::Scratch();
  std::vector<Matrices> grad_weights;
  for (int i = 0; job.partner && i < division.strip_shares; ++i)
    grad_weights.push_back(layout.placed_at(gradients.data() + i * layout.size));
  simd::ChannelTotals totals;
  if (job.result && job.result->has_totals())
    totals = {division.strip_shares, job.result_extent.channels};

  parallel_parts(threads, threads, [&](int thread, int64_t /*begin*/, int64_t /*end*/) {
    const int down = thread / division.panel_shares;
    const auto share_of = [&](const Extent& extent) {
      return Range{0, panels_for(extent.channels)}.share(thread % division.panel_shares,
                                                         division.panel_shares);
    };
    float* memory = workspaces.data() + thread * workspace.size();
    const Share share{.job = job,
                      .lowering = lowering,
                      .sizes = sizes,
                      .panels = share_of(job.result_extent),
                      .copied_panels = share_of(job.source_extent),
                      .weights = layout.placed_at(packed.data()),
                      .grad_weights = job.partner ? grad_weights[down] : Matrices(),
                      .sources = workspace.sources.placed_at(memory + workspace.sources_start),
                      .results = workspace.results.placed_at(memory),
                      .buffer = memory + workspace.matrices_size,
                      .totals = totals.of_part(down)};
    share.run(Range{0, sizes.strips}.share(down, division.strip_shares), division.strips_per_block);
  });
  if (job.partner) unpack_weight_gradient(job, lowering, grad_weights);
  return totals;
}

}  // namespace stretto::cpu::convolution
