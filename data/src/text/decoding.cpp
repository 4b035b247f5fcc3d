#include "text/decoding.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "support/check.h"
#include "support/compression.h"

namespace stretto::data {
namespace {

using namespace std::string_view_literals;

constexpr int64_t largest_text_file = int64_t{1} << 30;

struct WideEncoding {
  size_t unit_bytes;
  bool is_big_endian;
};

/// Without a byte-order mark, UTF-16 shows by the zeros in every other byte of Latin text.
std::optional<WideEncoding> wide_encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return WideEncoding{4, false};
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return WideEncoding{4, true};
  if (bytes.starts_with("\xFF\xFE")) return WideEncoding{2, false};
  if (bytes.starts_with("\xFE\xFF")) return WideEncoding{2, true};
  const size_t length = std::min<size_t>(bytes.size(), 64);
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < length; ++i) zeros.at(i % 2) += bytes[i] == 0 ? 1 : 0;
  if (std::min(zeros[0], zeros[1]) > 0 || zeros[0] + zeros[1] <= length / 4) return std::nullopt;
  return WideEncoding{2, zeros[0] > 0};
}

int64_t line_at(std::string_view text, size_t offset) {
  int64_t line = 1;
  for (size_t i = 0; i < offset; ++i)
    line += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r')) ? 1 : 0;
  return line;
}

std::string narrowed(std::string_view bytes, WideEncoding encoding, const std::string& origin) {
  size_t at = 0;
  const auto next_unit = [&]() -> char32_t {
    if (at + encoding.unit_bytes > bytes.size()) return UINT32_MAX;
    char32_t unit = 0;
    for (size_t i = 0; i < encoding.unit_bytes; ++i, ++at) {
      const size_t place = encoding.is_big_endian ? encoding.unit_bytes - 1 - i : i;
      unit |= char32_t{static_cast<uint8_t>(bytes[at])} << (8 * place);
    }
    return unit;
  };
  std::string text;
  while (at < bytes.size()) {
    char32_t letter = next_unit();
    if (letter >> 10U == 0xD800 >> 10U) {
      const char32_t low = next_unit();
      if (low >> 10U == 0xDC00 >> 10U)
        letter = 0x10000 + ((letter & 0x3FFU) << 10U) + (low & 0x3FFU);
    }
    if (!utf8proc_codepoint_valid(static_cast<int32_t>(letter))) {
      fail<UsageError>("{}:{}: the file is in UTF-{}, but is cut short or damaged here", origin,
                       line_at(text, text.size()), 8 * encoding.unit_bytes);
    }
    append_utf8(letter, text);
  }
  return text;
}

void refuse_other_formats(std::string_view bytes, const std::string& origin) {
  require<NotText>(!bytes.starts_with("PK\x03\x04") && !bytes.starts_with("\xD0\xCF\x11\xE0"),
                   "{} is a workbook or a zip file, not text; save it as CSV, or unpack it",
                   origin);
  require<NotText>(!bytes.starts_with("PAR1"), "{} is Parquet; export it as JSON Lines", origin);
}

void unify_line_breaks(std::string& text) {
  size_t length = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[length++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(length);
}

}  // namespace

std::optional<size_t> first_invalid_byte(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (int64_t at = 0; at < std::ssize(text);) {
    int32_t letter = 0;
    const int64_t length =
        bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, std::ssize(text) - at, &letter);
    if (length < 0) return at;
    at += length;
  }
  return std::nullopt;
}

void append_utf8(char32_t letter, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<int32_t>(letter), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

std::string decode_text(std::string bytes, const std::string& origin) {
  refuse_other_formats(bytes, origin);
  const std::optional<WideEncoding> wide = wide_encoding_of(bytes);
  std::string text = wide ? narrowed(bytes, *wide, origin) : std::move(bytes);
  if (const size_t zero = text.find('\0'); zero != std::string::npos)
    fail<NotText>("{}:{}: the file is not text: it has a zero byte", origin, line_at(text, zero));
  if (const std::optional<size_t> at = first_invalid_byte(text)) {
    fail<UsageError>(
        "{}:{}: the byte 0x{:02X} is not valid UTF-8; save the file as UTF-8 (in a spreadsheet, "
        "as \"CSV UTF-8\")",
        origin, line_at(text, *at), static_cast<uint8_t>(text[*at]));
  }
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  unify_line_breaks(text);
  return text;
}

std::string read_text(const std::filesystem::path& path) {
  const ByteSource source = open_unpacked(path);
  const auto check_size = [&](int64_t size) {
    require<UsageError>(size <= largest_text_file,
                        "{} has more than 1 GiB of text; split it, or stream it as MDS shards",
                        path.string());
  };
  check_size(source.size.value_or(0));
  std::string bytes;
  for (std::string piece(1U << 20U, '\0');;) {
    const int64_t count = source.read_some(piece.data(), std::ssize(piece));
    check_size(std::ssize(bytes) + count);
    bytes.append(piece, 0, count);
    if (count < std::ssize(piece)) return decode_text(std::move(bytes), path.string());
  }
}

}  // namespace stretto::data
