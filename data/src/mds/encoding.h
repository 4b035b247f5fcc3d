#pragma once

#include <string>

#include "data/mds/column.h"

namespace stretto::data {

/// A value that does not suit the column is a UsageError that names it.
std::string encode(const MDSColumn& column, const MDSValue& value);

}  // namespace stretto::data
