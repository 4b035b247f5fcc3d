#include "io/ini.h"

#include <ini.h>

#include <vector>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

namespace stretto::data {
namespace {

/// Feeds inih. As distributions build it, it cuts a line at 200 bytes and a section's name at 49,
/// where a session token and a profile's name are longer; so what it would lose is kept here.
struct IniReading {
  static char* give_line(char* buffer, int capacity, void* reading) {
    auto& self = *static_cast<IniReading*>(reading);
    if (self.next == self.lines.size()) return nullptr;
    const std::string& whole = self.lines[self.next++];
    const std::string_view line = trimmed(whole);
    self.indent = whole.find_first_not_of(" \t");
    if (line.starts_with('[') && line.find(']') != std::string_view::npos) {
      self.section = &self.sections[std::string(trimmed(line.substr(1, line.find(']') - 1)))];
      self.parent.clear();
    }
    const std::string_view start = trimmed(line.substr(0, capacity - 3));
    self.overflow = line.substr(start.size());
    buffer[start.copy(buffer, start.size())] = '\0';
    return buffer;
  }

  static int take_setting(void* reading, const char* /*section*/, const char* name,
                          const char* value) {
    auto& self = *static_cast<IniReading*>(reading);
    const bool is_nested = !self.parent.empty() && self.indent > self.parent_indent;
    const std::string key = (is_nested ? self.parent + "." : "") + lowercase(name);
    const std::string& text = (*self.section)[key] = std::string(value).append(self.overflow);
    if (!is_nested) {
      self.parent = text.empty() ? key : "";
      self.parent_indent = self.indent;
    }
    return 1;
  }

  std::vector<std::string> lines;
  size_t next = 0;
  std::map<std::string, IniSection> sections{};
  IniSection* section = &sections[""];
  std::string_view overflow{};
  size_t indent = 0;
  std::string parent{};  ///< The last setting, if it has no value.
  size_t parent_indent = 0;
};

}  // namespace

std::map<std::string, IniSection> read_ini(const std::filesystem::path& path) {
  const std::filesystem::path file = expand_home(path);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return {};
  const std::string text = read_file(file, 1 << 24);
  const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
  IniReading reading{split(without_byte_order_mark(text, file.string()), line_end)};
  const int fault =
      ini_parse_stream(IniReading::give_line, &reading, IniReading::take_setting, &reading);
  require<UsageError>(fault == 0, "{}:{}: this is neither a [section] nor a name = value",
                      file.string(), fault);
  return std::move(reading.sections);
}

}  // namespace stretto::data
