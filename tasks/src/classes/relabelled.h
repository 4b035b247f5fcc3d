#pragma once

#include "stretto/data/loader.h"

namespace stretto::tasks {

/// A loader of the same samples, in which the label i has become `places[i]`, one of `classes`.
data::LoaderPtr relabelled(const data::LoaderPtr& loader, std::vector<std::string> classes,
                           std::vector<int64_t> places);

}  // namespace stretto::tasks
