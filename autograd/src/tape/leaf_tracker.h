#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "autograd/gradient_watch.h"
#include "tape/node.h"

namespace stretto {

/// Tells a GradientWatch of each leaf, once the pass is beyond the oldest node that leads to it.
class LeafTracker {
 public:
  LeafTracker(const GradientWatch& watch, const Edge& start);
  LeafTracker(const LeafTracker&) = delete;
  LeafTracker& operator=(const LeafTracker&) = delete;
  ~LeafTracker() { is_active = false; }

  /// The pass has run the nodes from `sequence` on. With 0, it has ended.
  void done_from(uint64_t sequence);

  inline static thread_local bool is_active = false;

 private:
  const GradientWatch& watch_;
  std::multimap<uint64_t, size_t, std::greater<>> coming_;
};

}  // namespace stretto
