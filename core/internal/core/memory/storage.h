#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "stretto/core/device.h"
#include "stretto/core/memory_stats.h"

namespace stretto {

class Backend;
class Pager;

/// A block of memory that any number of tensors view.
class Storage {
 public:
  /// `release` runs when the last view has gone. `backend` may be null for host memory.
  Storage(void* data, int64_t bytes, std::function<void(void*)> release, Device device = {},
          Backend* backend = nullptr);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  const std::byte* data() const { return data_; }
  /// Counts as a change, which is how autograd notices writes to what it has saved.
  std::byte* mutable_data() {
    version_.fetch_add(1, std::memory_order_relaxed);
    return data_;
  }
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  int64_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  Backend* backend() const { return backend_; }

  /// Moves every view at once to `data`, on the same device, where the caller has put a copy.
  void relocate(void* data, std::function<void(void*)> release);
  /// The present memory lasts as long as the result does, even past `relocate`.
  std::shared_ptr<void> hold();
  /// Says that the memory is the host program's.
  void mark_borrowed() { is_borrowed_ = true; }
  /// Whether it is that, or held, so that `relocate` would leave someone behind.
  bool has_outside_users() const;

  /// Says that the host program has been given a pointer to write through.
  void mark_lent() { was_lent_ = true; }
  /// Whether `version` notices every write, so that a copy can be trusted while it stays the same.
  bool counts_all_changes() const { return !is_borrowed_ && !was_lent_; }

  /// Tensors then refuse to write to it, until it is relocated.
  void make_read_only() { is_read_only_ = true; }
  bool is_read_only() const { return is_read_only_; }

  /// A copy in host memory, which stands for this until this is written to; then it is null.
  std::shared_ptr<Storage> mirror() const {
    return counts_all_changes() && version() == mirrored_version_ ? mirror_ : nullptr;
  }
  void set_mirror(std::shared_ptr<Storage> copy) {
    mirror_ = std::move(copy);
    mirrored_version_ = version();
  }

  uint32_t recorded_assignments = 0;  ///< See TapeLink::assign.
  std::shared_ptr<Pager> pager;       ///< If there is one, `data` is null while it is paged out.

 private:
  std::byte* data_;
  int64_t bytes_;
  std::function<void(void*)> release_;
  Device device_;
  Backend* backend_;
  std::atomic<uint64_t> version_ = 0;
  bool is_read_only_ = false;
  bool is_borrowed_ = false;
  std::atomic<bool> was_lent_ = false;
  std::shared_ptr<Storage> mirror_;
  uint64_t mirrored_version_ = 0;
};

/// Uninitialized host memory from the caching allocator, aligned to 64 bytes.
std::shared_ptr<Storage> allocate_host(int64_t bytes);

}  // namespace stretto
