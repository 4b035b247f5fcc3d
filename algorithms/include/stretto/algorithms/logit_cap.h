#pragma once

#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// A soft cap on the logits (arXiv:2408.00118) keeps a language model from growing too sure.
namespace stretto::algorithms {

struct LogitCapOptions {
  double cap = 15;

  std::vector<Option> describe();
};

/// Calls nn::Decoder::cap_logits.
AlgorithmPtr logit_cap(const LogitCapOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
