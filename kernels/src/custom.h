#pragma once

#include <list>
#include <string>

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

}  // namespace stretto::kernels
