#pragma once

#include <string>

#include "batching.h"

namespace stretto {

std::string listing_of(const BatchedTrace& program);

}  // namespace stretto
