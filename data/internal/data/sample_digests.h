#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

// Digests that know a sample again, wherever it has been moved to.
namespace stretto::data {

uint64_t digest_of_file(const std::filesystem::path& path);

using VisitDigest = std::function<void(uint64_t)>;

/// Of each line in a file of text or a folder of them, or else of each image in a folder. A line's
/// parts are what it was before a column was put into it, or several before or after it.
void for_each_sample_digest(const std::filesystem::path& path, bool is_text,
                            const VisitDigest& visit, bool visits_parts = false);

}  // namespace stretto::data
