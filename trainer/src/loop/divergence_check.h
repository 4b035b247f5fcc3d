#pragma once

#include <cstdint>
#include <deque>

#include "stretto/trainer/state.h"

namespace stretto {

/// Ends a fit whose loss, gradients or weights are not finite. A GPU runs ahead of the host, so
/// each value is checked once it has arrived.
class DivergenceCheck {
 public:
  explicit DivergenceCheck(const State& state) : state_(state) {}

  // Each also checks what has arrived.
  void watch_loss(const LateScalar& loss);
  /// After a guarded step.
  void watch_gradients(optim::Optimizer& optimizer);

  /// Waits for all that is being watched, and checks it.
  void wait() { check(true); }
  /// After the last step, since no later loss would show that it went wrong.
  void check_weights() const;

 private:
  struct Watched {
    LateScalar value;
    int64_t batch;
  };

  void check(bool waits);

  const State& state_;
  std::deque<Watched> losses_;
  std::deque<Watched> halts_;
};

}  // namespace stretto
