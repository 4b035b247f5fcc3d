#pragma once

#include "stretto/nn/model.h"

namespace stretto::nn {

/// A lone "total" as the model gave it, which may have a value for each sample; else `total_loss`.
Tensor loss_to_train(const Losses& parts);

/// The loss of each sample, [N], by calling the model's loss on each alone. A tensor without a row
/// for each sample is passed whole.
Tensor losses_one_by_one(Model& model, const Outputs& outputs, const Batch& batch);

}  // namespace stretto::nn
