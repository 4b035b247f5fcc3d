#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stretto::data {

/// As MDS names them, the fastest first.
const std::vector<std::string>& hash_names();

/// In lower-case hexadecimal. An unknown `hash` is a UsageError.
std::string hex_digest(const std::string& hash, std::string_view bytes);

/// The 32 bytes.
std::string hmac_sha256(std::string_view key, std::string_view message);
std::string hexadecimal(std::string_view bytes);

}  // namespace stretto::data
