#include "memory_plan.h"

#include <algorithm>

#include "core/rounding.h"

namespace stretto {

std::shared_ptr<Storage> MemoryPlanner::allocate(int64_t bytes) {
  std::erase_if(live_, [&](size_t index) {
    if (allocations_[index].storage.expired()) allocations_[index].end = allocations_.size();
    return allocations_[index].end != SIZE_MAX;
  });
  std::shared_ptr<Storage> storage = allocate_from_cache(bytes);
  live_.push_back(allocations_.size());
  allocations_.push_back({bytes, storage});
  return storage;
}

MemoryPlan MemoryPlanner::plan() const {
  MemoryPlan plan;
  std::vector<size_t> busy_until;
  for (size_t i = 0; i < allocations_.size(); ++i) {
    const Allocation& allocation = allocations_[i];
    int& chosen = plan.buffer_of_allocation.emplace_back(MemoryPlan::unplanned);
    if (!allocation.storage.expired()) continue;
    // The free one that is nearest in size. A small tensor must not keep a large buffer from
    // others.
    const auto misfit = [&](int buffer) {
      return std::abs(plan.buffers[buffer].bytes - allocation.bytes);
    };
    for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
      if (busy_until[buffer] > i || plan.buffers[buffer].bytes > 64 * allocation.bytes) continue;
      if (chosen == MemoryPlan::unplanned || misfit(buffer) < misfit(chosen)) chosen = buffer;
    }
    if (chosen == MemoryPlan::unplanned) {
      chosen = static_cast<int>(plan.buffers.size());
      plan.buffers.push_back({});
      busy_until.push_back(0);
    }
    plan.buffers[chosen].bytes = std::max(plan.buffers[chosen].bytes, allocation.bytes);
    busy_until[chosen] = allocation.end;
  }
  constexpr int64_t line = 64;  // One between neighbours keeps them from competing for cache sets.
  for (MemoryPlan::Buffer& buffer : plan.buffers) {
    buffer.offset = plan.bytes;
    plan.bytes += round_up(buffer.bytes, line) + line;
  }
  return plan;
}

std::shared_ptr<Storage> PlannedMemory::allocate(int64_t bytes) {
  const int buffer = next_ < plan_.buffer_of_allocation.size() ? plan_.buffer_of_allocation[next_++]
                                                               : MemoryPlan::unplanned;
  if (buffer == MemoryPlan::unplanned || bytes > plan_.buffers[buffer].bytes ||
      !occupants_[buffer].expired())
    return allocate_from_cache(bytes);
  auto storage = std::make_shared<Storage>(block_->mutable_data() + plan_.buffers[buffer].offset,
                                           bytes, [block = block_](void* /*data*/) {});
  occupants_[buffer] = storage;
  return storage;
}

}  // namespace stretto
