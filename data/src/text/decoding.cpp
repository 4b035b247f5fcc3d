#include "data/text/decoding.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <iterator>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "io/compression.h"

namespace stretto::data {
namespace {

using namespace std::string_view_literals;

constexpr int64_t text_piece_bytes = 1 << 16;
constexpr std::array<std::pair<std::string_view, const char*>, 5> byte_order_marks{
    {{"\xEF\xBB\xBF", "UTF-8"},
     {"\xFF\xFE\0\0"sv, "UTF-32LE"},
     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
     {"\xFF\xFE", "UTF-16LE"},
     {"\xFE\xFF", "UTF-16BE"}}};

void refuse_large_text(int64_t bytes, const std::string& origin) {
  require<UsageError>(bytes <= int64_t{1} << 30,
                      "{} has more than 1 GiB of text; split it, or stream it as MDS shards",
                      origin);
}

void refuse_other_formats(std::string_view bytes, const std::string& origin) {
  require<NotText>(!bytes.starts_with("PK\x03\x04") && !bytes.starts_with("\xD0\xCF\x11\xE0"),
                   "{} is a workbook or a zip file, not text; save it as CSV, or unpack it",
                   origin);
  require<NotText>(!bytes.starts_with("PAR1"), "{} is Parquet; export it as JSON Lines", origin);
}

}  // namespace

TextReader::TextReader(const std::filesystem::path& path, TextEncoding encoding)
    : origin_(path.string()), encoding_(std::move(encoding)), source_(open_unpacked(path)) {
  refuse_large_text(source_.size.value_or(0), origin_);
  read_bytes();
  refuse_other_formats(bytes_, origin_);
  for (const auto& [mark, name] : byte_order_marks) {
    if (has_mark_ || !bytes_.starts_with(mark)) continue;
    has_mark_ = true;
    encoding_.name = name;
  }
  iconv_t converter = iconv_open("UTF-8", encoding_.name.c_str());
  require<UsageError>(
      reinterpret_cast<intptr_t>(converter) != -1,
      "{}: this system cannot decode {}; `iconv -l` lists the encodings that it has", origin_,
      in_quotes(encoding_.name));
  converter_.reset(converter);
}

void TextReader::read_bytes() {
  const size_t before = bytes_.size();
  bytes_.resize(before + text_piece_bytes);
  const int64_t count = source_.read_some(&bytes_[before], text_piece_bytes);
  bytes_.resize(before + count);
  has_ended_ = count < text_piece_bytes;
  refuse_large_text(bytes_read_ += count, origin_);
}

void TextReader::decode_piece() {
  if (!has_ended_) read_bytes();
  std::string text(4 * bytes_.size() + 16, '\0');
  char* from = bytes_.data();
  char* to = text.data();
  size_t unread = bytes_.size();
  size_t room = text.size();
  const bool has_stopped = iconv(converter_.get(), &from, &unread, &to, &room) == SIZE_MAX;
  const bool is_invalid = has_stopped && (errno == EILSEQ || (errno == EINVAL && has_ended_));
  bytes_.erase(0, bytes_.size() - unread);
  // Some encodings hold a letter back, in case an accent follows.
  if (has_ended_ && bytes_.empty()) iconv(converter_.get(), nullptr, nullptr, &to, &room);

  std::string_view rest(text.data(), text.size() - room);
  while (!has_begun_ && rest.starts_with("\uFEFF")) rest.remove_prefix(3);
  has_begun_ = true;
  // iconv lets numbers beyond Unicode's through.
  const size_t end = std::min(first_invalid_byte(rest).value_or(rest.size()), rest.find('\0'));
  for (const char letter : rest.substr(0, end)) {
    if (letter != '\n' || !follows_return_) piece_ += letter == '\r' ? '\n' : letter;
    follows_return_ = letter == '\r';
  }
  if (end < rest.size()) refuse_byte(rest[end]);
  // A zero further on shows that it is no text at all.
  if (is_invalid) refuse_byte(bytes_.find('\0') == std::string::npos ? bytes_[0] : '\0');
}

void TextReader::refuse_byte(char byte) const {
  const std::string place = fmt::format("{}:{}", origin_, line_ + std::ranges::count(piece_, '\n'));
  require<UsageError>(!has_mark_ || encoding_.name == "UTF-8",
                      "{}: the file is in {}, but is cut short or damaged here", place,
                      encoding_.name);
  const auto advice = [&](const char* likely) {
    return encoding_.option.empty() || has_mark_
               ? "save the file as UTF-8"
               : fmt::format("save the file as UTF-8, or name its encoding, as in {}={}",
                             encoding_.option, likely);
  };
  require<NotText>(byte != 0, "{}: the file has a zero byte; if it is text, {}", place,
                   advice("utf-16le"));
  fail<UsageError>("{}: the byte 0x{:02X} is not valid {}; {}", place, static_cast<uint8_t>(byte),
                   lowercase(encoding_.name) == "utf-8" ? "UTF-8" : encoding_.name,
                   advice("windows-1252"));
}

TextReader::int_type TextReader::underflow() {
  line();
  piece_.clear();
  counted_ = 0;
  while (piece_.empty() && !(has_ended_ && bytes_.empty())) decode_piece();
  setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
  return piece_.empty() ? traits_type::eof() : traits_type::to_int_type(piece_[0]);
}

int64_t TextReader::line() {
  line_ += std::count(eback() + counted_, gptr(), '\n');
  counted_ = gptr() - eback();
  return line_;
}

bool TextReader::next_line(std::string& line) {
  line.clear();
  while (sgetc() != traits_type::eof()) {
    const std::string_view rest(gptr(), egptr());
    const size_t end = rest.find('\n');
    line += rest.substr(0, end);
    gbump(static_cast<int>(end == std::string_view::npos ? rest.size() : end + 1));
    if (end != std::string_view::npos) return true;
  }
  return !line.empty();
}

void check_text_size(const std::filesystem::path& path) {
  const ByteSource source = open_unpacked(path);
  if (source.size) return refuse_large_text(*source.size, path.string());
  std::string piece(text_piece_bytes, '\0');
  for (int64_t total = 0, count = text_piece_bytes; count == text_piece_bytes;) {
    count = source.read_some(piece.data(), text_piece_bytes);
    refuse_large_text(total += count, path.string());
  }
}

std::string read_text(const std::filesystem::path& path) {
  TextReader reader(path);
  return {std::istreambuf_iterator<char>(&reader), std::istreambuf_iterator<char>()};
}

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

}  // namespace stretto::data
