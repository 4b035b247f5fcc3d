#pragma once

#include <cstdint>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// A model that does next to nothing shows how fast the data alone can come.
namespace stretto::algorithms {

/// It has one weight, of 1.5, ignores its inputs, and predicts that times the targets, with a mean
/// squared error. Labels give outputs [N, num_classes], so that metrics and other methods still
/// work.
nn::ModelPtr make_no_op_model(int64_t num_classes);

/// Puts such a model in the place of the trainer's.
AlgorithmPtr no_op_model();

}  // namespace stretto::algorithms

#pragma GCC visibility pop
