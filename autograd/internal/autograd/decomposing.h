#pragma once

#include <utility>

namespace stretto {

/// Until the end of the scope, the calling thread runs each fused operation as its decomposition.
class Decomposing {
 public:
  Decomposing() : was_on_(std::exchange(is_on, true)) {}
  Decomposing(const Decomposing&) = delete;
  Decomposing& operator=(const Decomposing&) = delete;
  ~Decomposing() { is_on = was_on_; }

  inline static thread_local bool is_on = false;

 private:
  bool was_on_;
};

}  // namespace stretto
