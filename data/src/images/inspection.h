#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/images/listing.h"

namespace stretto::data {

/// For each file of a listing.
struct Inspection {
  std::vector<uint64_t> digests{};
  std::vector<std::string> faults{};  ///< Empty for a sound one.
};

/// Reads the files for their digests if asked, and with `skip_corrupt` decodes them. What the index
/// cache knows of a file that has not changed is not done again, but a faulty one is always tried.
Inspection inspect_images(const ImageListing& listing, bool needs_digests,
                          const ImageFolderOptions& options);

}  // namespace stretto::data
