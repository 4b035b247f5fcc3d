#pragma once

#include <memory>
#include <vector>

#include "core/memory/host_source.h"

namespace stretto {

/// Gives each allocation of a run one of a few buffers, which lie in one block.
struct MemoryPlan {
  struct Buffer {
    int64_t offset;
    int64_t bytes;
  };
  static constexpr int unplanned = -1;  ///< For one that outlives the run.

  std::vector<Buffer> buffers;
  std::vector<int> buffer_of_allocation;
  int64_t bytes = 0;
};

/// Watches one run, to plan the next.
class MemoryPlanner : public HostSource {
 public:
  std::shared_ptr<Storage> allocate(int64_t bytes) override;
  MemoryPlan plan() const;

 private:
  struct Allocation {
    int64_t bytes;
    std::weak_ptr<Storage> storage;
    size_t end = SIZE_MAX;  ///< The first allocation that found it released.
  };

  std::vector<Allocation> allocations_;
  std::vector<size_t> live_;
};

/// Serves one run. An allocation whose buffer is too small, or still in use, goes to the allocator,
/// so a run that strays from its plan is only slower.
class PlannedMemory : public HostSource {
 public:
  explicit PlannedMemory(const MemoryPlan& plan)
      : plan_(plan), block_(allocate_from_cache(plan.bytes)), occupants_(plan.buffers.size()) {}

  std::shared_ptr<Storage> allocate(int64_t bytes) override;

 private:
  const MemoryPlan& plan_;
  std::shared_ptr<Storage> block_;
  std::vector<std::weak_ptr<Storage>> occupants_;
  size_t next_ = 0;
};

}  // namespace stretto
