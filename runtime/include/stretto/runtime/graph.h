#pragma once

#include <functional>
#include <memory>

#include "stretto/core/device.h"

#pragma GCC visibility push(default)

namespace stretto {

class Graph;

struct GraphOptions {
  /// Capture the largest first, and the others fit in its memory. A replay of one spoils the
  /// results of the others.
  const Graph* share_memory_with = nullptr;
};

/// Work for a GPU that is captured once and then replayed whole, at the cost of one launch.
///
/// Capturing calls `work` without doing what it launches. Replays then do that, on the same memory:
/// give them new inputs with `copy_`, and read the tensors that `work` made. Random tensors on the
/// device, learning rates and copies from host tensors are renewed for each replay. Nothing else on
/// the host is, so it is an error for `work` to read from the device, to draw numbers on the host
/// or to use a loader. Run it once before capturing it, so that whatever it sets up is in place.
class Graph {
 public:
  /// Empties the device's cache, and so waits for it.
  Graph(Device device, const std::function<void()>& work, const GraphOptions& options = {});
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// Whether every tensor from outside that the work uses still has its memory.
  bool is_intact() const;
  /// Queues the work on the stream that it was captured from. Throws unless it is intact.
  void replay();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
