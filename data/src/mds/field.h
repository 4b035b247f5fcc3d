#pragma once

#include <functional>

#include "images/image_file.h"
#include "stretto/data/mds.h"

namespace stretto::data {

/// `image()`, for only the view that `choose` gives.
Tensor decode_view(const MDSField& field, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose);

}  // namespace stretto::data
