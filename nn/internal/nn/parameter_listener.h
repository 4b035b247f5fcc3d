#pragma once

#include <functional>
#include <utility>

#include "stretto/core/tensor.h"

namespace stretto::nn {

/// While it lasts, it is told of each parameter that the calling thread adds to a module.
struct ParameterListener {
  ParameterListener(std::function<void(const Tensor&)> action, double share)
      : hear(std::move(action)), share_on_host(share), outer(std::exchange(current, this)) {}
  ParameterListener(const ParameterListener&) = delete;
  ParameterListener& operator=(const ParameterListener&) = delete;
  ~ParameterListener() { current = outer; }

  static inline thread_local const ParameterListener* current = nullptr;

  std::function<void(const Tensor&)> hear;
  double share_on_host;  ///< Of each parameter, which this host's processes keep between them.
  const ParameterListener* outer;
};

/// How much of a model that the calling thread builds now will lie in this host's memory.
double share_on_host();

}  // namespace stretto::nn
