#pragma once

#include <csv.h>

#include <cstdint>
#include <exception>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/decoding.h"

namespace stretto::data {

struct TableRow {
  std::vector<std::string> cells{};  ///< Trimmed, and without the empty ones at the end.
  int64_t line = 0;
  std::string fault{};  ///< In its quotes.
  size_t fields = 0;    ///< With the empty ones.
};

/// The rows of a CSV or TSV file, by libcsv.
class RowReader {
 public:
  RowReader(const std::filesystem::path& file, const TextEncoding& encoding, char delimiter,
            bool has_quoting, int64_t first_line = 1);
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;
  ~RowReader() { csv_free(&parser_); }

  /// False at the end. After a fault it goes on from the next line.
  bool next(TableRow& row);
  /// Where the next row starts.
  int64_t line() const { return line_; }

 private:
  static void end_cell(void* bytes, size_t size, void* reader);
  static void end_row(int terminator, void* reader);
  size_t feed(std::string_view bytes);
  /// False if a quote is out of place.
  bool parse(std::string_view line);

  TextReader text_;
  csv_parser parser_{};
  std::string buffer_;
  std::vector<std::string> cells_;
  std::exception_ptr failure_;
  int64_t line_ = 1;
  bool is_row_whole_ = false;
};

}  // namespace stretto::data
