#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "stretto/core/error.h"

namespace stretto::data {

/// What `read_text` throws for a file that is something else.
class NotText : public UsageError {
 public:
  using UsageError::UsageError;
};

/// A file of up to 1 GiB, perhaps compressed, as UTF-8 with no byte-order mark and with "\n" for
/// every kind of line break. It may be in UTF-8, UTF-16 or UTF-32.
std::string read_text(const std::filesystem::path& path);
/// The same from its bytes. Errors start with `origin`.
std::string decode_text(std::string bytes, const std::string& origin);

/// The offset of the first byte that is not valid UTF-8.
std::optional<size_t> first_invalid_byte(std::string_view text);
void append_utf8(char32_t letter, std::string& text);

}  // namespace stretto::data
