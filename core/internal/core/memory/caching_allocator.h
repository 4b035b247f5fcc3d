#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "core/memory/storage.h"

namespace stretto {

/// Takes large segments from the system and keeps them. A request gets the front of the smallest
/// free block that fits, and a freed block merges with its neighbours, so memory that held one
/// image size serves the next. It never touches the memory, which may be a device's.
class CachingAllocator {
 public:
  struct System {
    std::function<std::byte*(int64_t bytes)> allocate;  ///< Null when there is no more.
    std::function<void(std::byte*, int64_t bytes)> release;
    /// Optional: gives up what backs a free part of a segment, which stays usable.
    std::function<void(std::byte*, int64_t bytes)> discard{};
    int64_t alignment = 64;
    /// A new segment adds half to what is reserved, but no more than this unless the request does.
    int64_t largest_growth = std::numeric_limits<int64_t>::max();
  };

  explicit CachingAllocator(System system) : system_(std::move(system)) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator() { empty_cache(); }

  /// Null if the system has no more. Nothing is returned to it.
  std::byte* try_allocate(int64_t bytes);
  /// Empties the cache and tries again, before it throws OutOfMemory.
  std::byte* allocate(int64_t bytes);
  void release(std::byte* address);
  /// Returns the segments of which nothing is in use, and discards what is free in the others.
  void empty_cache();
  MemoryStats stats() const;

 private:
  struct Block {
    int64_t bytes;
    std::byte* segment;
    bool small;  // Small blocks have segments of their own, lest they pin large ones.
    bool free;
  };
  using Blocks = std::map<std::byte*, Block>;
  using FreeKey = std::tuple<bool, int64_t, std::byte*>;

  static FreeKey key(const Blocks::value_type& entry);
  Blocks::iterator add_segment(int64_t bytes, bool small);
  void absorb_next(Blocks::iterator block);

  System system_;
  mutable std::mutex mutex_;
  Blocks blocks_;
  std::set<FreeKey> free_;
  MemoryStats stats_;
};

/// The allocator behind `allocate_host`.
CachingAllocator& host_allocator();

}  // namespace stretto
