#pragma once

#include <cstdint>
#include <functional>

// Work is divided by its size and the thread count alone, so that results never depend on timing.
namespace stretto::cpu {

/// For a process that shares its processors. A count that was asked for stays.
void lower_default_thread_count(int count);

/// Whether the caller is one of several threads at work already, ours or the host's under OpenMP.
bool is_in_parallel();

/// How many threads `items` are worth, if each takes about `cost` simple operations.
int parts_for(int64_t items, int64_t cost);

/// Divides [0, items) into `parts` ranges, and calls `work(part, begin, end)` for each, in
/// parallel. An exception from any of them reaches the caller.
void parallel_parts(int64_t items, int parts,
                    const std::function<void(int, int64_t, int64_t)>& work);

/// Calls `work(begin, end)` on ranges that cover [0, items).
template <class Work>
void parallel_ranges(int64_t items, int64_t cost, const Work& work) {
  parallel_parts(items, parts_for(items, cost),
                 [&](int /*part*/, int64_t begin, int64_t end) { work(begin, end); });
}

/// Calls `work(i)` for each i in [0, items).
template <class Work>
void parallel_for(int64_t items, int64_t cost, const Work& work) {
  parallel_ranges(items, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) work(i);
  });
}

}  // namespace stretto::cpu
