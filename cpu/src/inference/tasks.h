#pragma once

#include <atomic>
#include <vector>

#include "threads.h"

namespace stretto::cpu::inference {

/// Calls `work(part, task)` for each task. Each part starts on a run of its own, and then helps
/// with the others', so no thread waits for a slower one. That changes no result, provided that a
/// task gives the same whoever runs it.
template <class Work>
void share_tasks(int64_t tasks, int parts, const Work& work) {
  struct alignas(128) Cursor {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Cursor> cursors(parts);
  parallel_parts(parts, parts, [&](int part, int64_t /*begin*/, int64_t /*end*/) {
    for (int i = 0; i < parts; ++i) {
      const int owner = (part + i) % parts;
      const int64_t first = tasks * owner / parts;
      const int64_t count = tasks * (owner + 1) / parts - first;
      std::atomic<int64_t>& taken = cursors[owner].taken;
      for (int64_t next = taken++; next < count; next = taken++) work(part, first + next);
    }
  });
}

}  // namespace stretto::cpu::inference
