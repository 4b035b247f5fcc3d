#include "convolution/division.h"

#include <algorithm>
#include <limits>

#include "threads.h"

namespace stretto::cpu::convolution {
namespace {

/// One thread's work at one position, in multiply-adds of a panel. Threads with the same strips all
/// read the source, while those with the same panels all fetch the weights, and each have a
/// gradient of them to be added up.
int64_t cost_of_share(const Job& job, int64_t tiles, int64_t panels) {
  constexpr int64_t fewest_rows = 4;  // A product with fewer takes as long.
  constexpr int64_t to_move_a_panel = 10;
  const int64_t to_fetch_a_weight = job.partner ? 20 : 6;
  const int64_t depth = job.source_extent.channels;
  return panels * depth * (std::max(tiles, fewest_rows) + to_fetch_a_weight) +
         tiles * (panels_for(depth) + panels) * to_move_a_panel;
}

/// While the weights fit the second-level cache, a block's matrices should fit beside them. Beyond
/// that, more tiles spread the cost of fetching the weights for each block.
int64_t tiles_per_block(const Job& job, const Lowering::Sizes& sizes) {
  const int64_t channels = std::max(job.source_extent.channels, job.result_extent.channels);
  if (!sizes.is_winograd) return channels <= 32 ? 96 : 48;
  return channels > 16 && channels <= 128 ? 32 : 64;
}

}  // namespace

Division divide(const Job& job, const Lowering::Sizes& sizes) {
  const int64_t panels = panels_for(job.result_extent.channels);
  const int64_t work =
      sizes.weight_positions * cost_of_share(job, sizes.strips * sizes.tiles_per_strip, panels);
  const int threads = parts_for(work, 2);  // A panel is about two vectors.

  // Each share of the strips has a gradient of its own, and together they stay within a GiB.
  const int64_t weights =
      sizes.weight_positions * job.source_extent.channels * panels * panel_width;
  const int64_t most_down =
      job.partner ? std::clamp<int64_t>((1 << 28) / weights, 1, sizes.strips) : sizes.strips;

  Division best;
  int64_t least_cost = std::numeric_limits<int64_t>::max();
  for (int across = 1; across <= std::min<int64_t>(threads, panels); ++across) {
    const auto down = static_cast<int>(std::min<int64_t>(threads / across, most_down));
    const int64_t cost = cost_of_share(job, ceil_div(sizes.strips, down) * sizes.tiles_per_strip,
                                       ceil_div(panels, across));
    if (cost >= least_cost) continue;
    least_cost = cost;
    best = {.strip_shares = down, .panel_shares = across};
  }
  best.strips_per_block = std::clamp<int64_t>(tiles_per_block(job, sizes) / sizes.tiles_per_strip,
                                              1, ceil_div(sizes.strips, best.strip_shares));
  return best;
}

}  // namespace stretto::cpu::convolution
