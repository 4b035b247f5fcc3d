#pragma once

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

/// Those that the kernels were compiled for and this processor has, the best first.
std::vector<std::string> instruction_sets();
/// Makes our vector kernels use `name`. By default STRETTO_CPU_ISA, else the best. No kernel may be
/// running.
void use_instruction_set(const std::string& name);
std::string instruction_set();

}  // namespace stretto::cpu
