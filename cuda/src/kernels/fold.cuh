#pragma once

#include <algorithm>
#include <cstdint>

#include "allocator.h"
#include "kernels/numbers.cuh"
#include "kernels/teams.cuh"

// Reduces lines of elements in one launch, without floating-point atomics, and so to the same bits
// every time. If there are too few lines to fill the GPU, several blocks take a part of each, and
// the last of them to finish merges the parts.
//
// A `Fold` has a type `Partial`, whose `Partial{}` stands for no elements, and these:
//
//     Partial gather(line, first, step, length);   // Of elements first, first + step, ...
//     Partial operator()(Partial, Partial);
//     void finish(line, Partial);
namespace stretto::cuda {

struct Lines {
  int64_t count;
  int64_t length;
  Teams teams;
};

/// A line for each pack of `width` channels, down the rows of a matrix.
inline Lines columns_of(int64_t rows, int64_t channels, DType dtype, int width) {
  constexpr int64_t line_bytes = 128;  // A block reads whole cache lines, and no more of each row.
  const auto most = static_cast<int>(line_bytes / (width * size_of(dtype)));
  return {channels / width, rows, Teams::across(channels / width, rows, most)};
}

/// The same for a contiguous matrix, or for channels-last images.
inline Lines columns_of(const Tensor& x, int width) {
  return columns_of(x.numel() / x.size(1), x.size(1), x.dtype(), width);
}

template <class Fold>
STRETTO_KERNEL void fold_kernel(const __grid_constant__ Fold fold, Lines lines, int parts,
                                typename Fold::Partial* partials, unsigned* counters) {
  using Partial = typename Fold::Partial;
  const Teams& teams = lines.teams;
  const unsigned tiles = gridDim.x / parts;
  const int64_t tile = blockIdx.x % tiles;
  const int64_t part = blockIdx.x / tiles;
  const int64_t line = tile * teams.count() + teams.team();
  const bool has_line = line < lines.count;
  const bool leads = has_line && teams.member() == 0;

  Partial total{};
  if (has_line)
    total = fold.gather(line, part * teams.size() + teams.member(), int64_t{parts} * teams.size(),
                        lines.length);
  total = teams.merge(total, fold);
  if (parts > 1) {
    if (leads) partials[part * lines.count + line] = total;
    if (!is_last_to_arrive(counters + tile, parts)) return;
    total = {};
    for (int64_t i = teams.member(); has_line && i < parts; i += teams.size())
      total = fold(total, partials[i * lines.count + line]);
    total = teams.merge(total, fold);
  }
  if (leads) fold.finish(line, total);
}

template <class Fold>
void fold_lines(const Label& label, const Fold& fold, const Lines& lines, Stream stream) {
  using Partial = typename Fold::Partial;
  constexpr int64_t least_per_thread = 8;
  const int64_t tiles = ceil_div(lines.count, lines.teams.count());
  const int64_t room =
      std::min<int64_t>(blocks_in_one_wave<fold_kernel<Fold>>(stream), counter_count) / tiles;
  const int64_t parts =
      std::max<int64_t>(std::min(room, lines.length / (lines.teams.size() * least_per_thread)), 1);
  const Tensor partials =
      parts > 1 ? scratch({parts, lines.count, sizeof(Partial)}, DType::uint8, stream) : Tensor();
  launch(label, fold_kernel<Fold>, tiles * parts, stream, fold, lines, static_cast<int>(parts),
         out<Partial>(partials), counters(stream));
}

}  // namespace stretto::cuda
