#pragma once

#include <cstdint>

#include "core/check.h"

namespace stretto::cpu {

inline void check_label(int64_t row, int64_t label, int64_t classes) {
  require(label >= 0 && label < classes,
          "cross_entropy: target {} is the label {}, outside the {} classes of the logits", row,
          label, classes);
}

}  // namespace stretto::cpu
