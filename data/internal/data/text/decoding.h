#pragma once

#include <iconv.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <streambuf>
#include <string>
#include <string_view>

#include "core/safetensors_io.h"
#include "stretto/core/error.h"

namespace stretto::data {

/// What is thrown for a file that is something else.
class NotText : public UsageError {
 public:
  using UsageError::UsageError;
};

struct TextEncoding {
  std::string name = "utf-8";  ///< Any that iconv knows. A byte-order mark overrules it.
  std::string option{};        ///< The key that sets it, if there is one, for errors to spell out.
};

/// A file of up to 1 GiB, perhaps compressed, a piece at a time: as UTF-8 with no byte-order mark,
/// and with "\n" for every kind of line break.
class TextReader : public std::streambuf {
 public:
  explicit TextReader(const std::filesystem::path& path, TextEncoding encoding = {});

  /// Without its line break. False at the end.
  bool next_line(std::string& line);
  /// The line that the next letter is on, from 1.
  int64_t line();

 private:
  int_type underflow() override;
  void read_bytes();
  void decode_piece();
  [[noreturn]] void refuse_byte(char byte) const;

  std::string origin_;
  TextEncoding encoding_;
  ByteSource source_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string bytes_;  // Not yet decoded.
  std::string piece_;
  int64_t bytes_read_ = 0;
  int64_t line_ = 1;
  size_t counted_ = 0;  // How much of the piece `line_` takes in.
  bool has_ended_ = false;
  bool has_mark_ = false;
  bool has_begun_ = false;
  bool follows_return_ = false;
};

/// Refuses a file of more than 1 GiB once unpacked, without holding any of it.
void check_text_size(const std::filesystem::path& path);
/// All that a TextReader gives.
std::string read_text(const std::filesystem::path& path);

/// The offset of the first byte that is not valid UTF-8.
std::optional<size_t> first_invalid_byte(std::string_view text);
void append_utf8(char32_t letter, std::string& text);

}  // namespace stretto::data
