#include "simd/transposition.h"

#include <bit>

#include "core/memory/strided_loop.h"
#include "families.h"
#include "stretto/core/kernels/elementwise.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transposition.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// Taking the even lanes and then the odd ones, log2(lanes) times over, transposes a square.
HWY_INLINE void transpose_square([[maybe_unused]] Vectors<lanes>& square) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int64_t round = 0; round < std::countr_zero(uint64_t{lanes}); ++round) {
    Vectors<lanes> next;  // NOLINT(*-member-init)
#pragma GCC unroll 8
    for (int64_t i = 0; i < lanes / 2; ++i) {
      next.at[i] = hn::ConcatEven(Floats(), square.at[2 * i + 1], square.at[2 * i]);
      next.at[lanes / 2 + i] = hn::ConcatOdd(Floats(), square.at[2 * i + 1], square.at[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; ++i) square.at[i] = next.at[i];
  }
#endif
}

HWY_INLINE void transpose_tile(const float* from, int64_t from_step, float* to, int64_t to_step,
                               int64_t rows, int64_t columns, bool adds) {
  Vectors<lanes> square;  // NOLINT(*-member-init)
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; ++i)
    square.at[i] = i < rows ? load(from + i * from_step, columns) : zero();
  transpose_square(square);
#pragma GCC unroll 16
  for (int64_t j = 0; j < lanes; ++j) {
    if (j >= columns) continue;
    float* row = to + j * to_step;
    store(adds ? hn::Add(square.at[j], load(row, rows)) : square.at[j], row, rows);
  }
}

HWY_FLATTEN void transpose_tiles(const float* from, int64_t from_step, float* to, int64_t to_step,
                                 int64_t rows, int64_t columns, bool adds) {
  for (int64_t i = 0; i < rows; i += lanes) {
    for (int64_t j = 0; j < columns; j += lanes) {
      const float* source = from + i * from_step + j;
      float* target = to + j * to_step + i;
      if (i + lanes <= rows && j + lanes <= columns) {
        transpose_tile(source, from_step, target, to_step, lanes, lanes, adds);
      } else {
        transpose_tile(source, from_step, target, to_step, std::min(lanes, rows - i),
                       std::min(lanes, columns - j), adds);
      }
    }
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(transpose_tiles);

/// The dimension along which the source is contiguous, if the destination is along another; or 0.
int turned_dimension(const StridedLoop<2>& loop) {
  constexpr int64_t least_side = 3;
  if (loop.steps()[0] != 1 || loop.steps()[1] <= 1 || loop.size(0) < least_side) return 0;
  for (int dim = 1; dim < loop.rank(); ++dim) {
    if (loop.strides(dim)[1] == 1 && loop.size(dim) >= least_side) return dim;
  }
  return 0;
}

void copy_transposed(const kernels::Copy& k, Stream /*stream*/) {
  constexpr int64_t side = 64;  // Both sides of such a block stay in the first-level cache.
  const StridedLoop loop(k.output, k.input);
  const int turned = turned_dimension(loop);
  const auto blocks_along = [&](int dim) {
    return dim == 0 || dim == turned ? ceil_div(loop.size(dim), side) : loop.size(dim);
  };
  int64_t blocks = 1;
  for (int dim = 0; dim < loop.rank(); ++dim) blocks *= blocks_along(dim);
  const auto* input = k.input.data<float>();
  auto* output = k.output.mutable_data<float>();
  parallel_for(blocks, loop.size() / blocks, [&](int64_t block) {
    const float* from = input;
    float* to = output;
    std::array<int64_t, 2> sizes{};
    for (int dim = 0; dim < loop.rank(); block /= blocks_along(dim++)) {
      int64_t place = block % blocks_along(dim);
      if (dim == 0 || dim == turned) {
        place *= side;
        sizes[dim == 0 ? 0 : 1] = std::min(side, loop.size(dim) - place);
      }
      to += place * loop.strides(dim)[0];
      from += place * loop.strides(dim)[1];
    }
    transpose(from, loop.steps()[1], to, loop.strides(turned)[0], sizes[0], sizes[1]);
  });
}

}  // namespace

void transpose(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns, bool adds) {
  HWY_DYNAMIC_DISPATCH(transpose_tiles)(from, from_step, to, to_step, rows, columns, adds);
}

void add_transposition(kernels::Table& table) {
  table.add<kernels::Copy>({.name = "simd",
                            .claims =
                                [](const kernels::Copy& k) {
                                  return k.input.dtype() == DType::float32 &&
                                         k.output.dtype() == DType::float32 &&
                                         k.output.numel() >= 64 &&
                                         turned_dimension(StridedLoop(k.output, k.input)) > 0;
                                },
                            .run = copy_transposed});
}

}  // namespace stretto::cpu::simd
#endif
