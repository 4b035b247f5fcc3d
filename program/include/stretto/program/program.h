#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

class Program;

/// Records the operations that `function` applies to tensors like `examples`, without computing
/// them.
///
///     const Program program = trace([&](const Tensor& x) { return (*model)(x); }, images);
///     const Tensor logits = program(more_images);
///
/// The function gets tensors that have no values. Reading a tensor's values, changing one in place
/// and drawing a random number on the host are errors. The function is called several times, at
/// several batch sizes, to learn which of its sizes follow the batch's.
Program trace(const std::function<Tensors(const Tensors&)>& function, const Tensors& examples);
Program trace(const std::function<Tensor(const Tensors&)>& function, const Tensors& examples);
Program trace(const std::function<Tensor(const Tensor&)>& function, const Tensor& example);

/// A list of operations. It holds the tensors that the function captured, and no copies, so it sees
/// later changes to a model's parameters, and gradients reach them. Modes and autocast stay as
/// they were in the trace.
class Program {
 public:
  /// The inputs are like the examples, but for the batch size. That is the first dimension of the
  /// first example, and of every other that has the same size there.
  Tensors operator()(const Tensors& inputs) const;
  /// For a program with one input and one output.
  Tensor operator()(const Tensor& input) const;

 private:
  friend Program trace(const std::function<Tensors(const Tensors&)>& function,
                       const Tensors& examples);
  friend std::string to_string(const Program& program);
  struct Impl;

  explicit Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

/// One operation to a line, with N for the batch size.
std::string to_string(const Program& program);
std::ostream& operator<<(std::ostream& stream, const Program& program);

}  // namespace stretto

#pragma GCC visibility pop
