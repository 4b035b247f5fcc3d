#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/files.h"
#include "cudnn/plans.h"

// The real cuDNN plans for cards that are only described, so nothing runs. The descriptions follow
// NVIDIA's data sheets; gpu-check saves a real card's.
namespace stretto::testing {

inline cuda::cudnn::Target described(const std::string& card, int compute_capability) {
  return {.compute_capability = compute_capability,
          .properties = read_file(STRETTO_SOURCE_DIR "/tests/cudnn/" + card + ".json", 1 << 16)};
}

inline const std::vector<cuda::cudnn::Target>& cards() {
  static const std::vector all{described("a100", 80), described("h100", 90)};
  return all;
}

inline const cuda::cudnn::Target& h100() { return cards().back(); }

}  // namespace stretto::testing
