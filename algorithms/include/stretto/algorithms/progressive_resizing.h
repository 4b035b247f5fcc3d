#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Progressive resizing trains on small images first, which is quicker, and grows them to full size.
namespace stretto::algorithms {

enum class ResizeMode : uint8_t {
  resize,  ///< To the nearest neighbour.
  crop,    ///< One random window for the whole batch.
};

std::vector<std::string> enum_names(ResizeMode);

struct ResizeBatchOptions {
  double scale_factor = 1;
  ResizeMode mode = ResizeMode::resize;
  bool resize_targets = false;  ///< For targets [N, H, W] or [N, C, H, W].
};

/// A batch with smaller images [N, C, H, W]. A factor of 1 or more changes nothing.
[[nodiscard]] Batch resize_batch(const Batch& batch, const ResizeBatchOptions& options);

struct ProgressiveResizingOptions {
  ResizeMode mode = ResizeMode::resize;
  double initial_scale = 0.5;
  double finetune_fraction = 0.2;
  double delay_fraction = 0.5;
  int64_t size_increment = 4;
  bool resize_targets = false;
  bool whole_epochs = false;

  std::vector<Option> describe();
};

/// Resizes training batches by the run's progress, and ends at full size. Evaluation is never
/// resized.
AlgorithmPtr progressive_resizing(const ProgressiveResizingOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
