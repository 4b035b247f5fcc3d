#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/memory/storage.h"
#include "stretto/core/tensor.h"

namespace stretto::cuda {

/// Blocks whose users all run in order on one stream, so that a freed one can be handed out at
/// once.
struct Pool;

/// One GPU's memory. Each stream has a pool, and so has each family of graphs.
class Allocator {
 public:
  explicit Allocator(Device device) : device_(device) {}

  /// Aligned to 256 bytes. Empties the cache and tries again, before it throws OutOfMemory.
  std::shared_ptr<Storage> allocate(int64_t bytes, Stream stream);
  void share(const Storage& storage, Stream other);
  MemoryStats stats() const;
  /// Of pinned memory too. It waits for the device, and does nothing while a graph is being
  /// captured.
  void empty_cache();

  /// Nothing of it is given back while the result, or a copy of it, lives.
  std::shared_ptr<Pool> new_graph_pool(Stream home);
  bool lies_in(const Pool& pool, const Storage& storage);

 private:
  struct Block {
    Pool* pool;
    int64_t bytes;
    std::vector<Stream> other_streams{};
  };

  std::byte* try_allocate(int64_t bytes, Stream stream);
  Pool& pool_for(Stream stream);
  Block* block_of(const Storage& storage);
  void release(std::byte* address) noexcept;

  Device device_;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Pool>> pools_;
  std::map<const std::byte*, Block> blocks_;
  MemoryStats stats_;
};

Allocator& allocator(Device device);

/// Uninitialized, for a kernel's own use.
Tensor scratch(const Shape& shape, DType dtype, Stream stream, Layout layout = Layout::contiguous);

/// Counters for the blocks of a kernel to meet at. They are 0, and must be left so.
inline constexpr int counter_count = 4096;
unsigned* counters(Stream stream);

}  // namespace stretto::cuda
