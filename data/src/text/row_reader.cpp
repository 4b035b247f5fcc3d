#include "text/row_reader.h"

#include <new>

#include "text/records.h"

namespace stretto::data {
namespace {

constexpr unsigned char strict_rows = CSV_STRICT | CSV_REPALL_NL;

}  // namespace

RowReader::RowReader(const std::filesystem::path& file, const TextEncoding& encoding,
                     char delimiter, bool has_quoting, int64_t first_line)
    : text_(file, encoding) {
  while (line_ < first_line && text_.next_line(buffer_)) ++line_;
  csv_init(&parser_, strict_rows);
  csv_set_delim(&parser_, delimiter);
  csv_set_quote(&parser_, has_quoting ? '"' : '\0');  // No text has a zero.
  csv_set_space_func(&parser_, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
  csv_set_blk_size(&parser_, 1U << 16U);
}

void RowReader::end_cell(void* bytes, size_t size, void* reader) {
  auto& self = *static_cast<RowReader*>(reader);
  try {
    self.cells_.push_back(cell_trimmed({static_cast<const char*>(bytes), size}));
  } catch (...) {
    self.failure_ = std::current_exception();  // It must not pass through the library.
  }
}

void RowReader::end_row(int /*terminator*/, void* reader) {
  static_cast<RowReader*>(reader)->is_row_whole_ = true;
}

size_t RowReader::feed(std::string_view bytes) {
  const size_t taken = csv_parse(&parser_, bytes.data(), bytes.size(), end_cell, end_row, this);
  if (failure_) std::rethrow_exception(failure_);
  if (taken < bytes.size() && csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
  return taken;
}

bool RowReader::parse(std::string_view line) {
  for (line.remove_prefix(feed(line)); !line.empty(); line.remove_prefix(feed(line))) {
    if (parser_.quoted != 0) return false;
    // Within a field that has no quotes around it, one is text, as in: a 5" nail.
    csv_set_opts(&parser_, CSV_REPALL_NL);
    line.remove_prefix(feed(line.substr(0, 1)));
    csv_set_opts(&parser_, strict_rows);
  }
  return true;
}

bool RowReader::next(TableRow& row) {
  row.line = line_;
  row.fault.clear();
  cells_.clear();
  for (is_row_whole_ = false; !is_row_whole_ && row.fault.empty();) {
    if (!text_.next_line(buffer_)) {
      if (line_ == row.line) return false;
      row.fault = "a quote is opened and never closed";
      break;
    }
    ++line_;
    buffer_ += '\n';
    if (!parse(buffer_))
      row.fault = "a quoted field goes on after its closing quote; write a quote within it as \"\"";
  }
  if (!row.fault.empty()) csv_fini(&parser_, nullptr, nullptr, nullptr);  // Resets it.
  row.fields = cells_.size();
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  row.cells.swap(cells_);
  return true;
}

}  // namespace stretto::data
