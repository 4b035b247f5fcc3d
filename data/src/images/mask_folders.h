#pragma once

#include <filesystem>
#include <vector>

#include "images/decoder.h"
#include "stretto/data/dataset.h"

namespace stretto::data {

struct ColouredMask {
  Tensor values;
  std::vector<Colour> palette;  ///< Empty if the file has none.
};
ColouredMask read_coloured_mask(const std::filesystem::path& path);

struct MaskedImage {
  std::filesystem::path image{};
  std::filesystem::path mask{};
};

struct MaskedSplit {
  std::vector<MaskedImage> files{};
  bool is_shared = false;  ///< The other split has the same.
};

/// An image without its mask is a UsageError.
MaskedSplit masked_images(const std::filesystem::path& root, Split split);

}  // namespace stretto::data
