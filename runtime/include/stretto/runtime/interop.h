#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "stretto/core/tensor.h"

// From <dlpack/dlpack.h>.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)

// Tensors that share memory with the host program. Nothing here copies. On a GPU nothing here
// orders work either: use one stream on both sides, or wait for the side that wrote.
//
// A parameter that is shared before an optimizer's first step stays shared. The sharing ends if the
// model changes device or type.
namespace stretto {

struct MemoryOptions {
  Device device{};
  std::optional<Shape> strides{};  ///< In elements, and not negative. By default row-major.
  /// Called once, when the last view has gone, on the thread that drops it. On a GPU it first waits
  /// for that thread's stream, and the one that was current here. It must not throw.
  std::function<void()> deleter{};
};

/// A tensor over `data`, which must be aligned for one element and outlast every view. If this
/// throws, the deleter is not called.
Tensor from_memory(void* data, DType dtype, const Shape& shape, MemoryOptions options = {});
/// The same, but changing it is an error.
Tensor from_memory(const void* data, DType dtype, const Shape& shape, MemoryOptions options = {});

template <class T>
Tensor from_memory(T* data, const Shape& shape, MemoryOptions options = {}) {
  using Untyped = std::conditional_t<std::is_const_v<T>, const void*, void*>;
  return from_memory(static_cast<Untyped>(data), dtype_of<std::remove_const_t<T>>(), shape,
                     std::move(options));
}

/// Takes over `managed`, and calls its deleter when the last view has gone. One that Stretto cannot
/// hold is a UsageError that says why, and stays the caller's.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

/// The receiver calls the deleter.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x);
/// In the form from before DLPack 1, which cannot say that a tensor is read-only.
DLManagedTensor* to_dlpack(const Tensor& x);

}  // namespace stretto

#pragma GCC visibility pop
