#pragma once

#include <sched.h>

#include <vector>

namespace stretto::cpu {

cpu_set_t own_processors();

/// Lowers this rank's number of threads to its share, given the processors of each rank on its
/// host. Returns how many they have between them.
int share_processors(const std::vector<cpu_set_t>& of_each);

}  // namespace stretto::cpu
