#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stretto/data/mds.h"

namespace stretto::recipes::commands {

/// A file with an object on each line, perhaps compressed, as samples for an MDSWriter. It is read
/// twice: first for what the columns hold.
class JsonLines {
 public:
  /// Each of `chosen` is NAME=ENCODING. With none, every key becomes a column.
  JsonLines(const std::string& path, const std::vector<std::string>& chosen);
  JsonLines(const JsonLines&) = delete;
  JsonLines& operator=(const JsonLines&) = delete;
  ~JsonLines();

  const std::map<std::string, std::string>& columns() const { return columns_; }
  int64_t size() const { return size_; }
  /// `origin` becomes the file and the line.
  std::map<std::string, data::MDSValue> next(std::string& origin);

 private:
  class Reader;

  std::map<std::string, std::string> columns_;
  int64_t size_ = 0;
  std::unique_ptr<Reader> reader_;
};

}  // namespace stretto::recipes::commands
