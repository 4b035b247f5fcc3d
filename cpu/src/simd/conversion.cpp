#include "simd/conversion.h"

#include <algorithm>
#include <cstring>

#include "families.h"
#include "simd/streaming.h"
#include "stretto/core/kernels/elementwise.h"

#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/conversion.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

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

HWY_FLATTEN void stream_run(const float* from, int64_t count, float* to) {
  const auto place = static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) / sizeof(float));
  const int64_t begin = std::min(round_up(place, panel_width) - place, count);
  const int64_t end = begin + (count - begin) / panel_width * panel_width;
  if (begin > 0) std::copy_n(from, begin, to);
  for (int64_t i = begin; i < end; i += lanes) store(load(from + i), to + i, lanes, true);
  if (end < count) std::copy(from + end, from + count, to + end);
}

template <class T>
HWY_INLINE void cast_run(const T* from, int64_t step, int64_t count, float* to) {
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i * step]);
  }
}

void read_run(const void* data, DType dtype, int64_t first, int64_t step, int64_t count,
              float* to) {
  if (step == 0 && count > 1) {
    read_run(data, dtype, first, 1, 1, to);
    const float value = *to;
    for (int64_t i = 0; i < count; ++i) to[i] = value;
  } else if (dtype == DType::float32) {
    cast_run(static_cast<const float*>(data) + first, step, count, to);
  } else if (dtype == DType::int64) {
    cast_run(static_cast<const int64_t*>(data) + first, step, count, to);
  } else if (dtype == DType::int32) {
    cast_run(static_cast<const int32_t*>(data) + first, step, count, to);
  } else if (size_of(dtype) == 1) {
    cast_run(static_cast<const uint8_t*>(data) + first, step, count, to);
  } else {
    const int64_t piece = step == 1 ? count : 1;
    for (int64_t i = 0; i < count; i += piece)
      widen(dtype, static_cast<const uint16_t*>(data) + first + i * step, piece, to + i);
  }
}

void write_run(const float* from, int64_t count, DType dtype, void* data, int64_t first) {
  if (dtype == DType::float32) {
    std::memmove(static_cast<float*>(data) + first, from, count * sizeof(float));
  } else if (dtype == DType::boolean) {
    uint8_t* to = static_cast<uint8_t*>(data) + first;
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] != 0 ? 1 : 0;
  } else {
    narrow(dtype, from, count, static_cast<uint16_t*>(data) + first);
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(stream_run);
HWY_EXPORT(read_run);
HWY_EXPORT(write_run);

bool is_dense_conversion(const kernels::Copy& k) {
  const DType from = k.input.dtype();
  const DType to = k.output.dtype();
  return ((from == DType::float32 && size_of(to) == 2) ||
          (to == DType::float32 && size_of(from) == 2)) &&
         is_dense_like(k.input, k.output);
}

bool is_streamed_copy(const kernels::Copy& k) {
  return k.input.dtype() == DType::float32 && is_streamed(k.output) &&
         is_dense_like(k.input, k.output);
}

void stream_copy(const kernels::Copy& k, Stream /*stream*/) {
  const auto* from = k.input.data<float>();
  auto* to = k.output.mutable_data<float>();
  parallel_ranges(from != to ? k.output.numel() : 0, 1, [&](int64_t begin, int64_t end) {
    stream_floats(from + begin, end - begin, to + begin);
  });
}

}  // namespace

void stream_floats(const float* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(stream_run)(from, count, to);
}

void read_floats(const void* data, DType dtype, int64_t first, int64_t step, int64_t count,
                 float* to) {
  HWY_DYNAMIC_DISPATCH(read_run)(data, dtype, first, step, count, to);
}

void write_floats(const float* from, int64_t count, DType dtype, void* data, int64_t first) {
  HWY_DYNAMIC_DISPATCH(write_run)(from, count, dtype, data, first);
}

void convert(const Tensor& input, const Tensor& output) {
  const void* from = input.raw_data();
  void* to = output.mutable_raw_data();
  parallel_ranges(output.numel(), 1, [&](int64_t begin, int64_t end) {
    if (output.dtype() == DType::float32) {
      read_floats(from, input.dtype(), begin, 1, end - begin, static_cast<float*>(to) + begin);
    } else {
      write_floats(static_cast<const float*>(from) + begin, end - begin, output.dtype(), to, begin);
    }
  });
}

void add_conversion(kernels::Table& table) {
  table.add<kernels::Copy>({.name = "simd", .claims = is_streamed_copy, .run = stream_copy});
  table.add<kernels::Copy>(
      {.name = "simd", .claims = is_dense_conversion, .run = [](const kernels::Copy& k, Stream) {
         convert(k.input, k.output);
       }});
}

}  // namespace stretto::cpu::simd
#endif
