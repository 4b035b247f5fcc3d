#pragma once

#include <filesystem>
#include <string>

namespace stretto::data {

/// Fetches `url` to `destination`, which appears only if all of it arrives with the given SHA-256.
void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& sha256);

}  // namespace stretto::data
