#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "stretto/core/device.h"
#include "stretto/core/dtype.h"
#include "stretto/core/shape.h"

namespace stretto {
class Storage;
struct TapeLink;
}  // namespace stretto

#pragma GCC visibility push(default)

namespace stretto {

class Tensor;
struct BackwardOptions;

/// A line of the caller's code, for an error to name.
struct SourceLine {
  static SourceLine here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

/// Gets a tensor's gradient, and returns another to go on with, or an undefined one to keep it.
using GradientHook = std::function<Tensor(const Tensor&)>;

/// A hook stays when its handle is dropped.
class GradientHookHandle {
 public:
  GradientHookHandle() = default;
  void remove() const;

 private:
  friend class Tensor;
  std::weak_ptr<GradientHook> hook_;
};

/// A handle to a strided view of shared storage. Copies of a handle are the same tensor, and
/// `const` protects the handle, not the elements. Operations are free functions.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  /// A view of `storage`. Strides and offset count elements, and must stay inside it.
  Tensor(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
         int64_t offset = 0);

  /// Uninitialized host memory.
  static Tensor on_host(const Shape& shape, DType dtype, Layout layout = Layout::contiguous);

  bool defined() const { return impl_ != nullptr; }
  /// Whether both handles are the same tensor, not merely equal ones.
  bool is(const Tensor& other) const { return impl_ == other.impl_; }

  const Shape& shape() const;
  const Shape& strides() const;
  int dim() const { return shape().size(); }
  /// Negative dimensions count from the end, here and in every operation.
  int64_t size(int dim) const;
  int64_t stride(int dim) const;
  int64_t numel() const;
  int64_t offset() const;
  DType dtype() const;
  Device device() const;
  const std::shared_ptr<Storage>& storage() const;
  bool is_contiguous(Layout layout = Layout::contiguous) const;

  /// The first element, in the memory of the tensor's device. `T` must be its element type.
  /// The others lie where `strides` says, which for images is seldom row-major order: call
  /// `contiguous` first, or use `to_vector`.
  template <class T>
  const T* data(SourceLine caller = SourceLine::here()) const {
    expect(dtype_of<T>());
    return static_cast<const T*>(raw_data(caller));
  }
  /// The same for writing. Each call counts as an in-place change.
  template <class T>
  T* mutable_data() const {
    expect(dtype_of<T>());
    return static_cast<T*>(mutable_raw_data());
  }
  const void* raw_data(SourceLine caller = SourceLine::here()) const;
  void* mutable_raw_data() const;

  /// The only element, converted to `T`. Waits for the device.
  template <class T = double>
  T item(SourceLine caller = SourceLine::here()) const {
    T value{};
    read(dtype_of<T>(), &value, 1, caller);
    return value;
  }
  /// All elements in row-major order, converted to `T`. Waits for the device.
  template <class T = float>
  std::vector<T> to_vector(SourceLine caller = SourceLine::here()) const {
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<double> numbers = to_vector<double>(caller);
      return std::vector<bool>(numbers.begin(), numbers.end());
    } else {
      std::vector<T> values(static_cast<size_t>(numel()));
      read(dtype_of<T>(), values.data(), numel(), caller);
      return values;
    }
  }

  bool requires_grad() const;
  /// Asks for, or stops, gradients for a tensor that no recorded operation made.
  Tensor set_requires_grad(bool wanted = true) const;
  /// The accumulated gradient; undefined if none has arrived since `clear_grad`. Further
  /// backward passes add to it until then, and afterwards it keeps its values.
  Tensor grad() const;
  void clear_grad() const;
  /// Has backward passes fill `grad()` of a computed tensor too.
  void retain_grad() const;
  /// Calls `hook` in each backward pass, once this tensor's gradient in that pass is complete. A
  /// hook that only looks may return nothing.
  GradientHookHandle register_hook(GradientHook hook) const;
  template <std::invocable<const Tensor&> Hook>
    requires std::is_void_v<std::invoke_result_t<Hook, const Tensor&>>
  GradientHookHandle register_hook(Hook hook) const {
    return register_hook(GradientHook([hook](const Tensor& gradient) mutable {
      hook(gradient);
      return Tensor();
    }));
  }
  /// Adds the gradient of this tensor to that of every tensor that asked for one.
  void backward() const;
  void backward(const BackwardOptions& options) const;
  /// The same elements, cut off from the tape.
  Tensor detach() const;

  /// Points every copy of this handle at the elements of `other`, which has the same shape. This is
  /// how a parameter moves while optimizers and modules keep hold of it.
  void set_data(const Tensor& other) const;

 private:
  friend struct TapeLink;
  struct Impl;

  Impl& impl() const;
  void expect(DType dtype) const;
  void read(DType dtype, void* values, int64_t count, SourceLine caller) const;

  std::shared_ptr<Impl> impl_;
};

using Tensors = std::vector<Tensor>;

struct BackwardOptions {
  Tensor gradient{};          ///< Of the tensor itself; needed unless it has one element.
  bool retain_graph = false;  ///< Keep saved activations for another backward pass.
};

/// A host tensor holding a copy of `values`, in row-major order; one-dimensional by default.
template <class T>
[[gnu::visibility("default")]] Tensor tensor(const std::vector<T>& values, const Shape& shape);

template <class T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<int64_t>(values.size())});
}

template <class T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::vector<T>(values));
}

template <class T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return tensor(std::vector<T>(values), shape);
}

/// Type, shape and the first few elements.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace stretto

#pragma GCC visibility pop
