#pragma once

#include "stretto/trainer/trainer.h"

namespace stretto {

/// `options`, once nothing is missing or out of range.
TrainerOptions validated(TrainerOptions options);

void check_fit_options(FitOptions options);

}  // namespace stretto
