#pragma once

#include <optional>
#include <utility>

#include "stretto/core/random.h"

namespace stretto {

/// Makes `own` the calling thread's default generator for a scope. `own` is empty meanwhile, so a
/// nested scope does nothing.
class GeneratorScope {
 public:
  explicit GeneratorScope(std::optional<Generator>& own) : own_(own) {
    if (own) displaced_ = std::exchange(default_generator(), *own);
    own.reset();
  }
  GeneratorScope(const GeneratorScope&) = delete;
  GeneratorScope& operator=(const GeneratorScope&) = delete;
  ~GeneratorScope() {
    if (displaced_) own_ = std::exchange(default_generator(), *displaced_);
  }

 private:
  std::optional<Generator>& own_;
  std::optional<Generator> displaced_;
};

}  // namespace stretto
