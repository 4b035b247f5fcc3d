#pragma once

#include <functional>

namespace stretto {

/// A guest's thread sets this, to hand control back to its host once its time is up.
inline thread_local const std::function<void()>* yield_hook = nullptr;

/// Marks a place in long work where the thread holds no lock, and so may wait for any time.
inline void yield_point() {
  if (yield_hook != nullptr) (*yield_hook)();
}

}  // namespace stretto
