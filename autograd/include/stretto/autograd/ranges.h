#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "stretto/runtime/factories.h"

#pragma GCC visibility push(default)

// Factories that are made of operations.
namespace stretto {

namespace detail {

Tensor integer_range(int64_t start, int64_t stop, int64_t step, const IntegerOptions& options);
Tensor real_range(double start, double stop, double step, const TensorOptions& options);

template <class... T>
concept Numbers = (std::is_arithmetic_v<T> && ...);
template <class... T>
concept Integers = (std::integral<T> && ...);

}  // namespace detail

/// start, start + step, ... up to but without `stop`. It is int64 if all three are integers, and
/// float32 otherwise, unless the options name a type.
template <class Start, class Stop, class Step = int>
  requires detail::Numbers<Start, Stop, Step>
Tensor arange(Start start, Stop stop, Step step = 1,
              const std::conditional_t<detail::Integers<Start, Stop, Step>, IntegerOptions,
                                       TensorOptions>& options = {}) {
  if constexpr (detail::Integers<Start, Stop, Step>) {
    return detail::integer_range(static_cast<int64_t>(start), static_cast<int64_t>(stop),
                                 static_cast<int64_t>(step), options);
  } else {
    return detail::real_range(static_cast<double>(start), static_cast<double>(stop),
                              static_cast<double>(step), options);
  }
}

/// `steps` evenly spaced numbers, of which the first is `start` and the last `end`.
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
/// The identity matrix.
Tensor eye(int64_t size, const TensorOptions& options = {});
Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
