#pragma once

#include <string>
#include <vector>

namespace stretto::tasks {

/// WordNet's identifiers, by which ImageNet names its folders.
std::vector<std::string> imagenet_synsets();

}  // namespace stretto::tasks
