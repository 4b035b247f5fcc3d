#pragma once

#include <functional>

#include "data/images/image_file.h"
#include "stretto/data/mds.h"

namespace stretto::data {

/// `image()`, for only the view that `choose` gives.
Tensor decode_view(const MDSField& field, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose);

/// Throws unless the bytes are well-formed for the encoding. Of an image file it checks only the
/// signature.
void check_form(const MDSField& field);

}  // namespace stretto::data
