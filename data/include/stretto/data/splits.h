#pragma once

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto::data {

/// Which files and folders are taken for splits.
enum class SplitNames : uint8_t {
  words,  ///< A word of the name is enough: "reviews_train.csv", "test_set", "Train2019".
  exact,  ///< Only "train", "val" and the like, alone or between dots, and only beside a "train".
};
std::vector<std::string> enum_names(SplitNames);

}  // namespace stretto::data

#pragma GCC visibility pop
