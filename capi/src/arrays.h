#pragma once

#include <map>
#include <string>
#include <vector>

#include "stretto/c_api.h"
#include "stretto/core/batch.h"

namespace stretto::capi {

/// A host's arrays, checked: they have an "input", and equally many rows.
struct Arrays {
  Arrays(const stretto_array* arrays, size_t count);

  int64_t rows = 0;
  Batch numbers;  ///< Views of the host's memory.
  std::map<std::string, std::vector<std::string>> texts;
};

/// Describes `value` in `output`, and then copies it if there is room.
void copy_out(const Tensor& value, stretto_array& output);

}  // namespace stretto::capi
