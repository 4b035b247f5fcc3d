#pragma once

#include "document.h"

namespace stretto::recipes {

/// Rewrites what Composer 0.3 to 0.11 laid out differently. Keys that were only renamed are the
/// aliases of options instead.
Node with_present_spellings(Node root);

}  // namespace stretto::recipes
