#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "stretto/core/kernels/backend.h"

namespace stretto::cpu {

/// Plain reference kernels for every type, with tuned float32 kernels in front of them.
Backend& backend();

/// By default STRETTO_NUM_THREADS, else OMP_NUM_THREADS, else what the affinity mask and the
/// cgroup's quota allow.
int thread_count();
void set_thread_count(int count);
/// Caps that for the calling thread, or with 0 stops doing so. Returns the cap before.
int limit_threads(int count);
/// Calls `work(begin, end)` on ranges that cover [0, items), each item of which takes about `cost`
/// simple operations.
void divide_among_threads(int64_t items, int64_t cost,
                          const std::function<void(int64_t, int64_t)>& work);

/// Those that the kernels were compiled for and this processor has, the best first.
std::vector<std::string> instruction_sets();
/// Makes our vector kernels use `name`. By default STRETTO_CPU_ISA, else the best. No kernel may be
/// running.
void use_instruction_set(const std::string& name);
std::string instruction_set();

}  // namespace stretto::cpu
