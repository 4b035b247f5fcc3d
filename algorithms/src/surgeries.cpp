#include "stretto/algorithms/surgeries.h"

#include "stretto/algorithms/blurpool.h"

namespace stretto::algorithms {

bool register_surgeries() {
  register_surgery("BlurPool", blurpool);
  return true;
}

}  // namespace stretto::algorithms
