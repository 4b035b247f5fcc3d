#pragma once

#include <utility>

namespace stretto {

/// Is told of each ProfileRange on its thread.
class RangeListener {
 public:
  virtual ~RangeListener() = default;

  /// `kernel` is the struct of arguments if the range is the launch of the kernel `name`.
  virtual void begin(const char* name, const void* kernel) = 0;
  virtual void end() = 0;
};

inline thread_local RangeListener* range_listener = nullptr;

/// The module whose forward pass, or its gradient, the calling thread is computing, or the storage
/// of one of its parameters. It may have ceased to exist, so it serves only to look up a name.
inline thread_local const void* running_module = nullptr;

class RunningModule {
 public:
  explicit RunningModule(const void* module) : outer_(std::exchange(running_module, module)) {}
  RunningModule(const RunningModule&) = delete;
  RunningModule& operator=(const RunningModule&) = delete;
  ~RunningModule() { running_module = outer_; }

 private:
  const void* outer_;
};

}  // namespace stretto
