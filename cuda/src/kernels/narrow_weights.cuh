#pragma once

#include "kernels/numbers.cuh"
#include "stretto/core/kernels/optimizer.h"

namespace stretto::cuda {

/// Stores the pack of a weight's `count` elements that starts at `first`, in the 16-bit `copy`.
template <class Narrow, int Width>
__device__ void store_narrow(Narrow* copy, const kernels::FilterOrder& order, int64_t first,
                             int64_t count, const Pack<float, Width>& weights) {
  if (order.is_unchanged()) return store(copy + first, weights);
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (first + i < count)
      copy[order(static_cast<uint32_t>(first + i))] = convert<Narrow>(weights[i]);
  }
}

/// The same where the type is known only at run time. It does nothing if there is no copy.
template <int Width>
__device__ void store_narrow(uint16_t* copy, bool is_float16, const kernels::FilterOrder& order,
                             int64_t first, int64_t count, const Pack<float, Width>& weights) {
  if (copy == nullptr) return;
  is_float16 ? store_narrow(reinterpret_cast<__half*>(copy), order, first, count, weights)
             : store_narrow(reinterpret_cast<__nv_bfloat16*>(copy), order, first, count, weights);
}

inline bool is_float16(const Tensor& x) { return x.defined() && x.dtype() == DType::float16; }

}  // namespace stretto::cuda
