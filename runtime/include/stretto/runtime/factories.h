#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// For `arange` and `randint`, which give int64 unless another type is named.
struct IntegerOptions {
  DType dtype = DType::int64;
  Device device{};
  Layout layout = Layout::contiguous;
};

struct TensorOptions {
  DType dtype = DType::float32;
  Device device{};
  Layout layout = Layout::contiguous;

  operator IntegerOptions() const { return {dtype, device, layout}; }
};

/// The type and device of `x`.
TensorOptions options_of(const Tensor& x, Layout layout = Layout::contiguous);

/// Uninitialized.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor full(const Shape& shape, double value, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});

/// With the shape, device and memory order of `x`.
Tensor empty_like(const Tensor& x);
Tensor empty_like(const Tensor& x, DType dtype);
Tensor full_like(const Tensor& x, double value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);

/// 0, 1, ... count - 1.
Tensor arange(int64_t count, const IntegerOptions& options = {});

// These draw from the calling thread's generator.

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
inline Tensor rand_like(const Tensor& x) { return rand(x.shape(), options_of(x)); }
inline Tensor randn_like(const Tensor& x) { return randn(x.shape(), options_of(x)); }
/// `value` with the given probability, else 0.
Tensor bernoulli(const Shape& shape, double probability, double value = 1,
                 const TensorOptions& options = {});
/// Whole numbers in [0, bound).
Tensor randint(int64_t bound, const Shape& shape, const IntegerOptions& options = {});
/// 0 to count - 1 as int64, shuffled.
Tensor randperm(int64_t count, Device device = {});

}  // namespace stretto

#pragma GCC visibility pop
