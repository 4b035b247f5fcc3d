#pragma once

#include "stretto/trainer/state_archive.h"

namespace stretto::algorithms {

/// Tells whether a resumed run began with the first release, whose defaults were Composer's. Such a
/// run keeps those defaults.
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
