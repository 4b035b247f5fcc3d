#pragma once

#include "nn/config_file.h"
#include "stretto/nn/decoders.h"

namespace stretto::nn {

// As `transformers` reads them.
Config config_of(Gpt2Options options);
Config config_of(LlamaOptions options);

/// Refuses the folder's configuration if the same weights would compute something else with it.
void check_same_function(const Config& saved, const Config& own);

}  // namespace stretto::nn
