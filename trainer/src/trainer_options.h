#pragma once

#include <string_view>

#include "stretto/trainer/trainer.h"

namespace stretto {

/// `options`, once nothing is missing or out of range.
TrainerOptions validated(TrainerOptions options);

/// Throws unless training can be counted in the unit of `length`, and it is positive.
void check_duration(std::string_view name, const Time& length);

}  // namespace stretto
