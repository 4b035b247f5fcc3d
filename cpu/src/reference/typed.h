#pragma once

#include <cstdint>
#include <type_traits>

#include "core/memory/host_copy.h"
#include "core/memory/strided_loop.h"
#include "stretto/core/kernels/table.h"
#include "stretto/core/tensor.h"
#include "threads.h"

// Reference kernels are written for float, double and int64_t. Tensors of the other types are
// widened on the way in, and narrowed on the way out.
namespace stretto::cpu::reference {

template <class Kernel>
void add(kernels::Table& table, void (*run)(const Kernel&)) {
  table.add<Kernel>(
      {.name = "reference", .run = [run](const Kernel& kernel, Stream) { run(kernel); }});
}

/// Calls `visit(T{})` with the type in which to compute on a floating-point `dtype`.
template <class Visit>
void with_float_type(DType dtype, const Visit& visit) {
  dtype == DType::float64 ? visit(double{}) : visit(float{});
}

template <class Visit>
void with_compute_type(DType dtype, const Visit& visit) {
  is_floating(dtype) ? with_float_type(dtype, visit) : visit(int64_t{});
}

/// The elements of an optional tensor as `Element`: const for an input. A converted output is
/// written back when this goes out of scope.
template <class Element>
class Typed {
 public:
  using T = std::remove_const_t<Element>;

  explicit Typed(const Tensor& original, bool read = std::is_const_v<Element>)
      : original_(original), tensor_(original) {
    if (!original.defined()) return;
    if (original.dtype() != dtype_of<T>()) {
      const Tensor flat = Tensor::on_host({original.numel()}, dtype_of<T>());
      tensor_ = views::restride(flat, original.shape(), views::dense_strides(original));
      if (read) host_copy(original, tensor_);
    }
    strides_ = tensor_.strides();
    if constexpr (std::is_const_v<Element>) {
      data_ = tensor_.data<T>();
    } else {
      data_ = tensor_.mutable_data<T>();
    }
  }
  Typed(const Typed&) = delete;
  Typed& operator=(const Typed&) = delete;
  ~Typed() {
    if (!std::is_const_v<Element> && !tensor_.is(original_)) host_copy(tensor_, original_);
  }

  explicit operator bool() const { return tensor_.defined(); }
  const Tensor& tensor() const { return tensor_; }
  Element* data() const { return data_; }
  Element& operator[](int64_t offset) const { return data_[offset]; }

  template <class... Indices>
  Element& operator()(Indices... indices) const {
    int dim = 0;
    int64_t offset = 0;
    ((offset += indices * strides_[dim++]), ...);
    return data_[offset];
  }

 private:
  Tensor original_;
  Tensor tensor_;
  Shape strides_;
  Element* data_ = nullptr;
};

template <class T>
using In = Typed<const T>;

template <class T>
using Out = Typed<T>;

template <class T>
struct InOut : Typed<T> {
  explicit InOut(const Tensor& original) : Typed<T>(original, true) {}
};

/// Calls `visit(offsets)` for each element of a loop, in parallel.
template <size_t N, class Visit>
void parallel_elements(const StridedLoop<N>& loop, int64_t cost, const Visit& visit) {
  parallel_ranges(loop.size(), cost,
                  [&](int64_t begin, int64_t end) { loop.for_each(begin, end, visit); });
}

/// The first element of each line of `x` along `dim`.
inline Tensor line_starts(const Tensor& x, int dim) { return views::narrow(x, dim, 0, 1); }

}  // namespace stretto::cpu::reference
