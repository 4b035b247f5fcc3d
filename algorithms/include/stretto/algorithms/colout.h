#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// ColOut drops random rows and columns, which makes images smaller and so quicker to train on.
namespace stretto::algorithms {

/// `automatic` is yes for targets with the height and width of the images.
enum class ResizeTarget : uint8_t { automatic, yes, no };

std::vector<std::string> enum_names(ResizeTarget);

struct ColOutOptions {
  double p_row = 0.15;
  double p_col = 0.15;
  bool batch = true;
  ResizeTarget resize_target = ResizeTarget::automatic;

  std::vector<Option> describe();
};

/// Drops the same rows and columns from all the images [N, C, H, W].
[[nodiscard]] Batch colout_batch(const Batch& batch, const ColOutOptions& options = {});
/// For a dataset's transform: one image [C, H, W] on the host.
[[nodiscard]] Tensor colout_image(const Tensor& image, Generator& random,
                                  const ColOutOptions& options = {});

AlgorithmPtr colout(const ColOutOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
