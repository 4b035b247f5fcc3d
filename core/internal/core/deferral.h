#pragma once

#include <string_view>
#include <utility>

#include "stretto/core/tensor.h"

namespace stretto {

class Operation;

/// Within `compile`, operations wait here instead of running, so that they can be fused. Their
/// results are *deferred* tensors, which have a shape and a type, and get the rest when the
/// operations run. Whatever needs more of one, or could change what the operations will do, makes
/// them run first.
class Deferral {
 public:
  virtual ~Deferral() = default;

  /// The calling thread's, unless that is paused; or null.
  static Deferral* active() { return of_thread.pauses <= 0 ? of_thread.deferral : nullptr; }
  static bool is_deferred(const Tensor& x);

  /// Until `resume`, operations run at once. What is waiting goes on waiting.
  static void pause() { ++of_thread.pauses; }
  static void resume() { --of_thread.pauses; }

  virtual Tensors record(const Operation& operation, const Tensors& inputs) = 0;
  virtual Tensor detach(const Tensor& x) = 0;
  /// Whether an operation that is waiting has an input there.
  virtual bool uses(const Storage& storage) const = 0;
  /// Runs the operations that are waiting. `cause` is a clause for the user to read, or empty if
  /// they could not have been fused with what follows in any case.
  virtual void catch_up(std::string_view cause) = 0;

 protected:
  struct ThreadState {
    Deferral* deferral;
    int pauses;
  };

  static ThreadState exchange(ThreadState state) { return std::exchange(of_thread, state); }

  /// `number` is for the deferral to know it by.
  Tensor new_deferred(const Shape& shape, DType dtype, Device device, bool requires_grad,
                      int number);
  /// Negative if `x` is not deferred.
  int number_of(const Tensor& x) const;
  /// Every handle to `deferred` then shows `result`. If that is undefined, it never has values.
  static void resolve(const Tensor& deferred, const Tensor& result);

 private:
  static inline thread_local ThreadState of_thread{};
};

/// Runs whatever operations are waiting on the calling thread.
inline void catch_up(std::string_view cause) {
  if (Deferral* deferral = Deferral::active()) deferral->catch_up(cause);
}

/// Until the end of the scope, operations run at once.
class Undeferred {
 public:
  /// For work that has nothing to do with the operations that are waiting.
  Undeferred() { Deferral::pause(); }
  /// For work that must come after them.
  explicit Undeferred(std::string_view cause) {
    catch_up(cause);
    Deferral::pause();
  }
  Undeferred(const Undeferred&) = delete;
  Undeferred& operator=(const Undeferred&) = delete;
  ~Undeferred() { Deferral::resume(); }
};

}  // namespace stretto
