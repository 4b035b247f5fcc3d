#pragma once

#include <cstdint>

namespace stretto {

struct MemoryStats {
  int64_t allocated_bytes = 0;       ///< Held by live tensors.
  int64_t peak_allocated_bytes = 0;  ///< The most that they have held.
  int64_t reserved_bytes = 0;        ///< Taken from the system, the cache included.
  int64_t peak_reserved_bytes = 0;
  int64_t system_allocations = 0;  ///< How often the system has been asked.
  int64_t allocation_retries = 0;  ///< How often the cache had to be emptied to make room.
  int64_t free_bytes = 0;          ///< What the device still has, for this process or another.
};

}  // namespace stretto
