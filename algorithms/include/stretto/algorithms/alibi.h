#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// ALiBi (Press et al., 2021) has attention fall with distance, in place of position embeddings. A
// model can then train on short sequences, and read long ones.
namespace stretto::algorithms {

struct AlibiOptions {
  std::optional<int64_t> max_sequence_length{};
  double train_sequence_length_scaling = 0.25;

  std::vector<Option> describe();
};

/// Returns how many attention layers below `model` have slopes. Position embeddings become frozen
/// zeros, of `max_sequence_length` rows; sequences may be longer even than that.
int64_t apply_alibi(const nn::Module& model, const AlibiOptions& options = {},
                    optim::Optimizer* optimizer = nullptr);

/// It also cuts each training batch into more and shorter rows, if every token has a label.
AlgorithmPtr alibi(const AlibiOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
