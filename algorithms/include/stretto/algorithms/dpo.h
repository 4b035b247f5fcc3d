#pragma once

#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Direct preference optimization (arXiv:2305.18290) trains a language model to make the chosen
// answer of each pair likelier, and the rejected one less likely, than they were at first.
namespace stretto::algorithms {

struct DpoOptions {
  double beta = 0.1;

  std::vector<Option> describe();
};

/// For an nn::Decoder, on the preference pairs of data::ConversationRows. The reference is the
/// model as its first fit starts, for which it keeps a copy of the parameters that train. Dropout
/// is off.
AlgorithmPtr dpo(const DpoOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
