#pragma once

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto::algorithms {

/// The operations that RandAugment and AugMix choose from.
enum class AugmentationSet : uint8_t {
  all,       ///< The safe ones, and colour, contrast, brightness and sharpness.
  safe,      ///< Autocontrast, equalize, posterize, rotate, solarize, shear and translate.
  original,  ///< As `all`, with the strengths of the papers.
};

std::vector<std::string> enum_names(AugmentationSet);

}  // namespace stretto::algorithms

#pragma GCC visibility pop
