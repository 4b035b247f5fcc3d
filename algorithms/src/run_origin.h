#pragma once

#include "stretto/trainer/state_archive.h"

namespace stretto::algorithms {

/// A run keeps the defaults that it was started with. Those were Composer's, if its checkpoint does
/// not say.
class RunOrigin {
 public:
  /// Returns whether such a run has just been loaded.
  bool persist(const StateArchive& archive) {
    if (archive.is_loading()) has_composers_defaults_ = true;
    archive.keep("has_composers_defaults", has_composers_defaults_);
    return archive.is_loading() && has_composers_defaults_;
  }

 private:
  bool has_composers_defaults_ = false;
};

}  // namespace stretto::algorithms
