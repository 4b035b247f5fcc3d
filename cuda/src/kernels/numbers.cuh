#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include "stretto/cuda/device.cuh"

#include "stretto/core/tensor.h"

namespace stretto::cuda {

template <class T>
inline constexpr bool is_narrow = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

/// The type in which to compute on T.
template <class T>
using Wide = std::conditional_t<is_narrow<T>, float, T>;

template <class T>
inline constexpr bool is_float = std::is_floating_point_v<Wide<T>>;

/// The type in which to add up many of T.
template <class T>
using Total = std::conditional_t<is_float<T>, Wide<T>, int64_t>;

/// Calls `visit(T{})` with the element type of a floating-point `dtype`.
template <class Visit>
constexpr void with_float_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float16: return visit(__half{});
    case DType::bfloat16: return visit(__nv_bfloat16{});
    case DType::float64: return visit(double{});
    default: return visit(float{});
  }
}

template <class Visit>
constexpr void with_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit(bool{});
    case DType::uint8: return visit(uint8_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    default: return with_float_type(dtype, visit);
  }
}

/// The same with an integer of the element's size, for kernels that only move elements.
template <class Visit>
void with_bits(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

/// Null for an undefined tensor.
template <class T>
const T* in(const Tensor& x) {
  return x.defined() ? static_cast<const T*>(x.raw_data()) : nullptr;
}
template <class T>
T* out(const Tensor& x) {
  return x.defined() ? static_cast<T*>(x.mutable_raw_data()) : nullptr;
}

/// As the CPU converts.
template <class To, class From>
__host__ __device__ To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_narrow<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_narrow<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (is_float<From> && !is_float<To> && !std::is_same_v<To, bool>) {
    const bool fits = std::abs(value) < static_cast<From>(0x1p63);
    return static_cast<To>(fits ? static_cast<int64_t>(value)
                                : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
__device__ bool is_nan(T x) {
  if constexpr (is_float<T>) return std::isnan(x);
  return false;
}

inline constexpr size_t vector_bytes = 16;

/// The elements of T in one widest access.
template <class T>
inline constexpr int vector_width = std::min<int>(vector_bytes / sizeof(T), 8);

/// Neighbouring elements, which are loaded and stored together.
template <class T, int Width>
struct alignas(std::min(sizeof(T) * Width, vector_bytes)) Pack {
  std::array<T, Width> lanes;

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

/// The pack of `function(lane)`.
template <int Width, class Function>
__device__ auto make_pack(const Function& function) {
  Pack<decltype(function(0)), Width> pack;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) pack[lane] = function(lane);
  return pack;
}

template <class T, int Width>
__device__ Pack<T, Width> operator+(const Pack<T, Width>& a, const Pack<T, Width>& b) {
  return make_pack<Width>([&](int lane) { return a[lane] + b[lane]; });
}

template <class T, int Width>
__device__ T sum_of_lanes(const Pack<T, Width>& pack) {
  T total = pack[0];
#pragma unroll
  for (int lane = 1; lane < Width; ++lane) total += pack[lane];
  return total;
}

template <int Width, class T>
__device__ Pack<Wide<T>, Width> load(const T* address) {
  const Pack<T, Width> stored = *aligned_as<const Pack<T, Width>>(address);
  return make_pack<Width>([&](int lane) { return convert<Wide<T>>(stored[lane]); });
}

template <class T, class Value, int Width>
__device__ void store(T* address, const Pack<Value, Width>& values) {
  store_whole(aligned_as<Pack<T, Width>>(address),
              make_pack<Width>([&](int lane) { return convert<T>(values[lane]); }));
}

/// Whether a pack of `width` may start at the first element. So it may for an undefined tensor.
inline bool is_aligned(const Tensor& x, int width) {
  return !x.defined() || reinterpret_cast<uintptr_t>(x.raw_data()) %
                                 std::min<size_t>(size_of(x.dtype()) * width, vector_bytes) ==
                             0;
}

/// Elements whose type is looked up as they are used, where that costs less than a kernel for each.
struct AnyElements {
  void* data;
  DType dtype;

  static AnyElements reading(const Tensor& x) {
    return {const_cast<void*>(in<void>(x)), x.defined() ? x.dtype() : DType{}};
  }
  static AnyElements writing(const Tensor& x) {
    return {out<void>(x), x.defined() ? x.dtype() : DType{}};
  }

  template <class To>
  __device__ To get(int64_t offset) const {
    To value{};
    with_type(dtype, [&]<class T>(T) { value = convert<To>(static_cast<const T*>(data)[offset]); });
    return value;
  }

  __device__ void set(int64_t offset, double value) const {
    with_float_type(dtype, [&]<class T>(T) { static_cast<T*>(data)[offset] = convert<T>(value); });
  }
};

}  // namespace stretto::cuda
