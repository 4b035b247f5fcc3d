#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "stretto/core/tensor.h"

namespace stretto {

class Operation;

/// A call of a factory, such as `zeros` or `randn`.
struct FactoryCall {
  const char* name;
  Shape shape;
  DType dtype;
  Device device;
  std::vector<double> values;
  std::function<Tensor(const Shape& shape, std::span<const double> values)> make;
};

/// While a thread traces, operations and factories go to this instead of running, and give
/// placeholders: tensors with a shape and a type, but no memory.
class ActiveTrace {
 public:
  virtual ~ActiveTrace() = default;

  virtual Tensors record(const Operation& operation, const Tensors& inputs) = 0;
  virtual Tensor record(FactoryCall call) = 0;
  virtual Tensor detach(const Tensor& x) = 0;
  [[noreturn]] virtual void refuse_read(const Tensor& x, SourceLine caller) const = 0;
};

inline thread_local ActiveTrace* active_trace = nullptr;

/// Sets the calling thread's trace, or with null suspends it, until the end of the scope.
class TraceScope {
 public:
  explicit TraceScope(ActiveTrace* trace) : outer_(std::exchange(active_trace, trace)) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() { active_trace = outer_; }

 private:
  ActiveTrace* outer_;
};

Tensor placeholder(const Shape& shape, DType dtype, Device device);
bool is_placeholder(const Tensor& x);

}  // namespace stretto
