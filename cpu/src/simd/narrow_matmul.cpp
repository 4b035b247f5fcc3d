#include "core/kernels/narrow_matmul.h"

#include <algorithm>

#include "families.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/narrow_matmul.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

// Products of a few rows with a large weight, whose time is that of reading the weight once.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

template <DType Type>
using StoredAs = std::conditional_t<Type == DType::float32, float, uint16_t>;

template <DType Type>
HWY_INLINE Vec load_widened(const StoredAs<Type>* from, int64_t count) {
  if constexpr (Type == DType::float32) {
    return load(from, count);
  } else if constexpr (Type == DType::float16) {
    return hn::PromoteTo(Floats(), hn::BitCast(LanesOf<hwy::float16_t>(), load(from, count)));
  } else {
    return hn::BitCast(Floats(),
                       hn::ShiftLeft<16>(hn::PromoteTo(LanesOf<uint32_t>(), load(from, count))));
  }
}

/// For the weight's rows from `begin` to `end`. Several that lie far apart are read at once, since
/// a core's prefetcher fetches more of several streams than of one.
template <DType Type>
HWY_INLINE void multiply_rows_of(const NarrowMatmul& k, float* output, int64_t begin, int64_t end) {
  constexpr int64_t streams = 4;
  const int64_t depth = k.weight.size(1);
  const int64_t columns = k.weight.size(0);
  const int64_t rows = k.input.numel() / depth;
  const auto* weight = static_cast<const StoredAs<Type>*>(k.weight.raw_data());
  const auto* input = k.input.data<float>();
  const int64_t length = ceil_div(end - begin, streams);
  for (int64_t step = 0; step < length; ++step) {
    std::array<int64_t, streams> places{};
    for (int64_t i = 0; i < streams; ++i) places[i] = std::min(begin + i * length + step, end - 1);
    for (int64_t row = 0; row < rows; ++row) {
      auto sums = Vectors<streams>::zeros();
      for_each_vector(depth, [&](int64_t j, int64_t count) HWY_ATTR {
        const Vec x = load(input + row * depth + j, count);
#pragma GCC unroll 4
        for (int64_t i = 0; i < streams; ++i) {
          const auto* terms = weight + places[i] * depth + j;
          prefetch_after(reinterpret_cast<const float*>(terms), prefetch_distance / streams);
          sums.at[i] = hn::MulAdd(load_widened<Type>(terms, count), x, sums.at[i]);
        }
      });
      for (int64_t i = 0; i < streams; ++i)
        output[row * columns + places[i]] = hn::GetLane(hn::SumOfLanes(Floats(), sums.at[i]));
    }
  }
}

HWY_FLATTEN void multiply_narrow_rows(const NarrowMatmul& k, float* output, int64_t begin,
                                      int64_t end) {
  switch (k.weight.dtype()) {
    case DType::float16: return multiply_rows_of<DType::float16>(k, output, begin, end);
    case DType::bfloat16: return multiply_rows_of<DType::bfloat16>(k, output, begin, end);
    default: return multiply_rows_of<DType::float32>(k, output, begin, end);
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(multiply_narrow_rows);

bool has_few_rows(const NarrowMatmul& k) {
  const DType type = k.weight.dtype();
  const int64_t most_rows = type == DType::float32 ? 4 : 16;
  return k.input.dtype() == DType::float32 && is_floating(type) && type != DType::float64 &&
         k.weight.is_contiguous() && k.input.numel() > 0 &&
         k.input.numel() <= most_rows * k.weight.size(1);
}

void narrow_matmul(const NarrowMatmul& k, Stream /*stream*/) {
  auto* output = k.output.mutable_data<float>();
  parallel_ranges(k.weight.size(0), k.input.numel() / 2, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(multiply_narrow_rows)(k, output, begin, end);
  });
}

}  // namespace

void add_narrow_matmul(kernels::Table& table) {
  table.add<NarrowMatmul>({.name = "simd", .claims = has_few_rows, .run = narrow_matmul});
}

}  // namespace stretto::cpu::simd
#endif
