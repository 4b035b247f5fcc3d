#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Selective backprop (Jiang et al., 2019) trains on the samples of each batch that have much to
// teach.
namespace stretto::algorithms {

struct SelectiveBackpropOptions {
  double start = 0.5;
  double end = 0.9;
  double keep = 0.5;
  double scale_factor = 1;
  int64_t interrupt = 2;
  bool whole_epochs = false;

  std::vector<Option> describe();
};

bool should_selective_backprop(double elapsed_duration, int64_t batch_in_epoch,
                               const SelectiveBackpropOptions& options = {});

/// Ranks the samples by `model.sample_losses`, in a forward pass without gradients, and draws a
/// share of them that favours the high losses. Samples whose labels are all ignored rank lowest.
[[nodiscard]] Batch select_using_loss(nn::Model& model, const Batch& batch,
                                      const SelectiveBackpropOptions& options = {});

AlgorithmPtr selective_backprop(const SelectiveBackpropOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
