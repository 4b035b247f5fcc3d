#include <numeric>
#include <vector>

#include "core/kernels/peak.h"
#include "families.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/peak.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// Counts to about `count` in ones. `one` is an argument, and the sums start apart, so that the
/// compiler can spare none of the work.
double count_by_multiply_adds(int64_t count, float one) {
  constexpr int64_t sums = 12;      // Enough that none waits for its last result.
  constexpr int64_t rounds = 4096;  // Few enough that float32 counts them exactly.
  double total = 0;
  for (; count > 0; count -= rounds * sums * lanes) {
    Vectors<sums> counters{};
    for (int64_t i = 0; i < sums; ++i) counters.at[i] = splat(static_cast<float>(i));
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vec& counter : counters.at) counter = hn::MulAdd(counter, splat(one), splat(one));
    }
    for (int64_t i = 0; i < sums; ++i)
      total += (hn::GetLane(counters.at[i]) - static_cast<double>(i)) * lanes;
  }
  return total;
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(count_by_multiply_adds);

void multiply_adds(const MultiplyAdds& k, Stream /*stream*/) {
  std::vector<double> totals(parts_for(k.count, 1));
  parallel_parts(k.count, static_cast<int>(totals.size()),
                 [&](int part, int64_t begin, int64_t end) {
                   totals[part] = HWY_DYNAMIC_DISPATCH(count_by_multiply_adds)(
                       end - begin, static_cast<float>(k.total.numel()));
                 });
  *k.total.mutable_data<float>() = static_cast<float>(std::reduce(totals.begin(), totals.end()));
}

}  // namespace

void add_peak(kernels::Table& table) {
  table.add<MultiplyAdds>({.name = "simd", .run = multiply_adds});
}

}  // namespace stretto::cpu::simd
#endif
