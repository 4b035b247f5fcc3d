#pragma once

#include <algorithm>
#include <list>
#include <string>

#include "core/kernels/work.h"
#include "stretto/core/kernels/table.h"
#include "stretto/kernels/op_case.h"

// What the living plug-ins have added.
namespace stretto::kernels {

struct CustomCase {
  const void* owner;
  OpCase op;
};

std::list<CustomCase>& custom_cases();

/// As a Verdict names it.
inline std::string subject_of(const Usage& usage) { return usage.name + " for " + usage.kernel; }

/// Whether these are all implementations of Stretto's kernels. Custom cases then only serve them.
inline bool only_replace(const std::vector<Usage>& all) {
  return !all.empty() && std::ranges::all_of(all, is_known_kernel, &Usage::kernel);
}

}  // namespace stretto::kernels
