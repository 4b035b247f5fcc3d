#pragma once

#include <cstdint>

#include "stretto/data/transforms.h"

// Where augmentation cuts an image, worked out as torchvision does it, and before any pixel is
// read.
namespace stretto::data {

struct Window {
  int64_t top = 0;
  int64_t left = 0;
  Size2d size{};
};

Size2d with_shorter_side(Size2d image, int64_t side);
Window central_window(Size2d image, Size2d size);
void check_crop_options(const RandomResizedCropOptions& options);
Window random_window(Size2d image, const RandomResizedCropOptions& options, Generator& random);

inline bool is_turn_to_flip(const SampleRandom& random) {
  return (random.lasting().below(2) + random.epoch()) % 2 == 1;
}

}  // namespace stretto::data
