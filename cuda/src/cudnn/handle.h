#pragma once

#include "cudnn/api.h"
#include "stretto/core/device.h"

namespace stretto::cuda::cudnn {

/// The calling thread's handle for a GPU, set to one stream for a scope.
///
/// A handle sets itself up as it is first used, and has streams of its own that a capture may draw
/// in. With one for each thread, a capture uses the handle that the eager step before it has warmed
/// up, and no other thread's work can stray into the graph.
class Handle {
 public:
  explicit Handle(Stream stream);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  cudnnHandle_t get() const { return handle_; }

 private:
  Stream stream_;
  cudnnHandle_t handle_;
};

}  // namespace stretto::cuda::cudnn
