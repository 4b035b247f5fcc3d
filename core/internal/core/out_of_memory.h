#pragma once

#include <new>
#include <string_view>

#include "core/check.h"

namespace stretto {

/// Runs `work`. If the standard library runs out of memory in it, the error says what that was.
template <class Work>
auto while_doing(std::string_view activity, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>("memory ran out while {}", activity);
  }
}

}  // namespace stretto
