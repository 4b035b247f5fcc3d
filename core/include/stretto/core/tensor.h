#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/device.h"
#include "stretto/core/dtype.h"
#include "stretto/core/shape.h"

namespace stretto {
class Deferral;
class Storage;
struct TapeLink;
}  // namespace stretto

#pragma GCC visibility push(default)

namespace stretto {

class Tensor;
struct BackwardOptions;
class IndexedTensor;
class Operand;
struct Ordered;
class TensorIndex;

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
/// `const` protects the handle, not the elements. Operations are free functions, and the common
/// ones are methods too.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  /// A view of `storage`. Strides and offset count elements, and must stay inside it.
  Tensor(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
         int64_t offset = 0);

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  // Only a named handle can be assigned: `x.select(0, 1) = y` would change no element.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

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

  /// Reads or assigns a part, as in `x[0]`, `x[mask]` or `x[{Slice(), 2}] = 1`; see
  /// stretto/autograd/subscripts.h.
  IndexedTensor operator[](const TensorIndex& index) const;
  IndexedTensor operator[](std::initializer_list<TensorIndex> indices) const;

  // Each of the rest is the free function of its name, with this tensor as its first argument.

#define STRETTO_UNARY(name, ...) Tensor name() const;
#include "stretto/core/kernels/functions.def"
  Tensor square() const;
  Tensor pow(const Operand& exponent) const;
  Tensor clamp(std::optional<double> low, std::optional<double> high = {}) const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isfinite() const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;

  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  Tensor contiguous(Layout layout = Layout::contiguous) const;
  Tensor clone() const;

  Tensor reshape(const Shape& shape) const;
  Tensor view(const Shape& shape) const;
  Tensor flatten(int first = 0, int last = -1) const;
  Tensor unflatten(int dim, const Shape& sizes) const;
  Tensor squeeze() const;
  Tensor squeeze(int dim) const;
  Tensor unsqueeze(int dim) const;
  Tensor permute(const Shape& order) const;
  Tensor transpose(int a = -2, int b = -1) const;
  Tensor expand(const Shape& shape) const;
  Tensor slice(int dim, int64_t start, int64_t stop = INT64_MAX, int64_t step = 1) const;
  Tensor narrow(int dim, int64_t start, int64_t length) const;
  Tensor select(int dim, int64_t index) const;
  std::vector<Tensor> split(int64_t size, int dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int dim = 0) const;
  std::vector<Tensor> unbind(int dim = 0) const;

  Tensor repeat(const Shape& counts) const;
  Tensor repeat_interleave(int64_t count, std::optional<int> dim = {}) const;
  Tensor flip(const Dims& dims) const;
  Tensor roll(int64_t shift, std::optional<int> dim = {}) const;
  Tensor unfold(int dim, int64_t size, int64_t step) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;

  Tensor gather(int dim, const Tensor& index) const;
  Tensor scatter(int dim, const Tensor& index, const Operand& source) const;
  Tensor scatter_add(int dim, const Tensor& index, const Tensor& source) const;
  Tensor index_select(int dim, const Tensor& index) const;
  Tensor index_add(int dim, const Tensor& index, const Tensor& source) const;
  Tensor nonzero() const;

  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor prod(const Dims& dims = {}, bool keepdim = false) const;
  Tensor var(const Dims& dims = {}, bool keepdim = false, int64_t correction = 1) const;
  Tensor std(const Dims& dims = {}, bool keepdim = false, int64_t correction = 1) const;
  Tensor norm(double p = 2, const Dims& dims = {}, bool keepdim = false) const;
  Tensor max(const Dims& dims = {}, bool keepdim = false) const;
  Tensor min(const Dims& dims = {}, bool keepdim = false) const;
  Tensor logsumexp(const Dims& dims = {}, bool keepdim = false) const;
  Tensor any(const Dims& dims = {}, bool keepdim = false) const;
  Tensor all(const Dims& dims = {}, bool keepdim = false) const;
  Tensor argmax(std::optional<int> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int> dim = {}, bool keepdim = false) const;
  Tensor softmax(int dim) const;
  Tensor log_softmax(int dim) const;
  Tensor cumsum(int dim) const;
  Tensor cumprod(int dim) const;
  Tensor argsort(int dim = -1, bool descending = false) const;
  Ordered sort(int dim = -1, bool descending = false) const;
  Ordered topk(int64_t k, int dim = -1, bool largest = true) const;
  Tensor matmul(const Tensor& other) const;

 private:
  friend class Deferral;
  friend struct TapeLink;
  struct Impl;

  Impl& impl() const;
  /// The same, after `compile` has computed the tensor.
  Impl& computed() const;
  /// The same, after `compile` has run every operation that uses the tensor's memory.
  Impl& settled(const char* action, const SourceLine* caller = nullptr) const;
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

namespace detail {

/// The rows of a nested list as one tensor.
Tensor from_rows(const std::vector<Tensor>& rows);

}  // namespace detail

/// A matrix from its rows, as in `tensor({{1.F, 2.F}, {3.F, 4.F}})`.
template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows) {
  std::vector<Tensor> parts;
  for (const auto& row : rows) parts.push_back(tensor(row));
  return detail::from_rows(parts);
}

template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> matrices) {
  std::vector<Tensor> parts;
  for (const auto& matrix : matrices) parts.push_back(tensor(matrix));
  return detail::from_rows(parts);
}

/// As PyTorch prints it: row by row, and only the corners if it has over 1,000 elements.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace stretto

#pragma GCC visibility pop
