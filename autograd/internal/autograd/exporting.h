#pragma once

#include <utility>

namespace stretto {

/// Until the end of the scope, the calling thread's trace is for another program to run. Layers
/// then prefer what that program knows, and what is the same at every size, to what is fast here.
class Exporting {
 public:
  Exporting() : was_on_(std::exchange(is_on, true)) {}
  Exporting(const Exporting&) = delete;
  Exporting& operator=(const Exporting&) = delete;
  ~Exporting() { is_on = was_on_; }

  inline static thread_local bool is_on = false;

 private:
  bool was_on_;
};

}  // namespace stretto
