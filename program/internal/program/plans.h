#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stretto/core/tensor.h"

namespace stretto {

/// Runs a function for inference on the CPU from a plan for each shape of its inputs: a trace from
/// which all that is the same in each call has been worked out, and in which each intermediate
/// result has its place in one block of memory. Any number of threads may use it.
class InferencePlans {
 public:
  using Function = std::function<Tensors(const Tensors&)>;

  InferencePlans();
  InferencePlans(const InferencePlans&) = delete;
  InferencePlans& operator=(const InferencePlans&) = delete;
  ~InferencePlans();

  /// Nothing, if the function cannot be traced. `key` tells apart functions for the same shapes.
  std::optional<Tensors> run(const std::string& key, const Function& function,
                             const Tensors& inputs);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto
