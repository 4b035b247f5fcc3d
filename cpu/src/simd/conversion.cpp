#include "simd/conversion.h"

#include "families.h"
#include "stretto/core/kernels/elementwise.h"

#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/conversion.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Highway's own conversions truncate, and lose infinities on some targets. These loops have no
// branches, so the compiler vectorizes them for each instruction set.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr uint32_t infinity_bits = 0x7F800000;
constexpr uint32_t rebias = (127U - 15U) << 23U;

HWY_INLINE uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
HWY_INLINE float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
HWY_INLINE uint32_t pick(bool condition, uint32_t if_true, uint32_t if_false) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

void widen(DType dtype, const uint16_t* from, int64_t count, float* to) {
  if (dtype == DType::bfloat16) {
    for (int64_t i = 0; i < count; ++i) to[i] = float_of(uint32_t{from[i]} << 16U);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t rest = from[i] & 0x7FFFU;
    const uint32_t tiny = bits_of(static_cast<float>(static_cast<int32_t>(rest)) * 0x1p-24F);
    const uint32_t usual =
        pick(rest >= 0x7C00, (rest << 13U) | infinity_bits, (rest << 13U) + rebias);
    to[i] = float_of(((from[i] & 0x8000U) << 16U) | pick(rest < 0x400, tiny, usual));
  }
}

void narrow(DType dtype, const float* from, int64_t count, uint16_t* to) {
  if (dtype == DType::bfloat16) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t wide = bits_of(from[i]);
      const uint32_t rounded = (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U;
      to[i] = pick((wide & 0x7FFFFFFFU) > infinity_bits, 0x7FC0, rounded);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t size = bits_of(from[i]) & 0x7FFFFFFFU;
    // A float near a half has the step of a subnormal float16, so the addition does the rounding.
    const uint32_t tiny = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    const uint32_t usual = (size - rebias + 0xFFFU + ((size >> 13U) & 1U)) >> 13U;
    const uint32_t huge = pick(size > infinity_bits, 0x7E00, 0x7C00);
    to[i] = ((bits_of(from[i]) >> 16U) & 0x8000U) |
            pick(size < bits_of(0x1p-14F), tiny, pick(size < bits_of(65520.0F), usual, huge));
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(widen);
HWY_EXPORT(narrow);

bool is_dense_conversion(const kernels::Copy& k) {
  const DType from = k.input.dtype();
  const DType to = k.output.dtype();
  return ((from == DType::float32 && size_of(to) == 2) ||
          (to == DType::float32 && size_of(from) == 2)) &&
         is_dense_like(k.input, k.output);
}

}  // namespace

void convert(const Tensor& input, const Tensor& output) {
  const void* from = input.raw_data();
  void* to = output.mutable_raw_data();
  parallel_ranges(output.numel(), 1, [&](int64_t begin, int64_t end) {
    if (output.dtype() == DType::float32) {
      HWY_DYNAMIC_DISPATCH(widen)(input.dtype(), static_cast<const uint16_t*>(from) + begin,
                                  end - begin, static_cast<float*>(to) + begin);
    } else {
      HWY_DYNAMIC_DISPATCH(narrow)(output.dtype(), static_cast<const float*>(from) + begin,
                                   end - begin, static_cast<uint16_t*>(to) + begin);
    }
  });
}

void add_conversion(kernels::Table& table) {
  table.add<kernels::Copy>(
      {.name = "simd", .claims = is_dense_conversion, .run = [](const kernels::Copy& k, Stream) {
         convert(k.input, k.output);
       }});
}

}  // namespace stretto::cpu::simd
#endif
