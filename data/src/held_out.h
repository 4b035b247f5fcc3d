#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Which samples are held out for evaluation. Each goes by a digest of its content, so that copies
// stay on one side however they are named or sorted.
namespace stretto::data {

/// About `fraction` of them all, and at least one.
std::vector<bool> held_out(const std::vector<uint64_t>& digests, double fraction);

/// The same of each class. Every class keeps a sample for training, even if it is its only one.
std::vector<bool> held_out_by_class(const std::vector<uint64_t>& digests,
                                    const std::vector<int32_t>& classes,
                                    const std::vector<std::string>& names, double fraction);

}  // namespace stretto::data
