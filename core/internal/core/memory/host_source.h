#pragma once

#include <memory>
#include <utility>

#include "core/memory/storage.h"

namespace stretto {

/// Serves one thread's calls of `allocate_host`, for the length of a HostSourceScope.
class HostSource {
 public:
  virtual ~HostSource() = default;
  virtual std::shared_ptr<Storage> allocate(int64_t bytes) = 0;

  inline static thread_local HostSource* active = nullptr;
};

/// With null, the thread goes straight to the allocator.
class HostSourceScope {
 public:
  explicit HostSourceScope(HostSource* source)
      : outer_(std::exchange(HostSource::active, source)) {}
  HostSourceScope(const HostSourceScope&) = delete;
  HostSourceScope& operator=(const HostSourceScope&) = delete;
  ~HostSourceScope() { HostSource::active = outer_; }

 private:
  HostSource* outer_;
};

/// What `allocate_host` does without a source. `on_release` gets the address.
std::shared_ptr<Storage> allocate_from_cache(int64_t bytes,
                                             std::function<void(void*)> on_release = {});

}  // namespace stretto
