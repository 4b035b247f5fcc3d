#pragma once

#include "trainer/run.h"

namespace stretto {

/// Sets the state and the progress for a call to `fit`. Returns false if there is nothing to do,
/// because `autoresume` has found that fit finished. A fit that is refused changes nothing.
bool begin_fit(Run& run, const FitOptions& fit);

/// Puts the model in training mode. If it is in that mode already, any part that is not has been
/// frozen on purpose, and stays so.
void enter_training_mode(nn::Module& model);

}  // namespace stretto
