#include "stretto/data/splits.h"

namespace stretto::data {

std::vector<std::string> enum_names(SplitNames /*any*/) { return {"words", "exact"}; }

}  // namespace stretto::data
