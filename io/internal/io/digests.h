#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stretto::data {

/// As MDS names them, the fastest first.
const std::vector<std::string>& hash_names();

/// In lower-case hexadecimal. An unknown `hash` is a UsageError.
std::string hex_digest(const std::string& hash, std::string_view bytes);

/// The bytes, and not their digits. `hash` is OpenSSL's name.
std::string hmac(const char* hash, std::string_view key, std::string_view message);
/// RSA with SHA-256, by a private key in PEM. Empty, if the key cannot be read.
std::string rsa_signature(const std::string& key, std::string_view message);
std::string base64_digest(const char* hash, std::string_view bytes);
std::string to_base64(std::string_view bytes);
/// Empty, if `text` is not Base64.
std::string from_base64(std::string_view text);
std::string hexadecimal(std::string_view bytes);

}  // namespace stretto::data
