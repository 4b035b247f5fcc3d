#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/algorithms/mixture.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// CutMix (Yun et al., 2019) pastes a box from another image, and mixes the targets by its area.
namespace stretto::algorithms {

struct CutMixBatchOptions {
  double alpha = 1;
  bool uniform_sampling = false;
  std::optional<double>
      length{};  ///< The box's sides, as a share of the image's. By default drawn.
  std::optional<std::array<int64_t, 4>>
      bbox{};        ///< Or the box itself: top, left, bottom and right.
  Tensor indices{};  ///< The partners. By default a random permutation.
};

/// One box serves all the images [N, C, H, W].
[[nodiscard]] Mixture cutmix_batch(const Batch& batch, const CutMixBatchOptions& options = {});

struct CutMixOptions {
  double alpha = 1;
  bool interpolate_loss = false;
  bool uniform_sampling = false;

  std::vector<Option> describe();
};

/// Draws anew for each microbatch.
AlgorithmPtr cutmix(const CutMixOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
