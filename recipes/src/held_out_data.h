#pragma once

#include "settings.h"

// A share that training has held out is a test set only for the weights of that run.
namespace stretto::recipes {

/// Notes in the weights' metadata which data a share was held out of, if any was.
void record_held_out_data(const Settings& settings, nn::Metadata& metadata);

/// Has each evaluation score all of its data, unless the weights were trained on the rest of them.
void hold_out_only_own_data(const nn::Metadata& weights, Settings& settings);

}  // namespace stretto::recipes
