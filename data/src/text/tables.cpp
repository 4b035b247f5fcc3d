#include <algorithm>

#include "support/check.h"
#include "text/records.h"

// CSV and TSV, as spreadsheets and scripts write them.
namespace stretto::data {
namespace {

constexpr int64_t most_lines_before_header = 100;

struct TableRow {
  std::vector<std::string> cells;  ///< Trimmed, and without the empty ones at the end.
  int64_t line = 0;
  std::string fault;  ///< In its quotes.
  size_t fields = 0;  ///< With the empty ones.
};

class RowReader {
 public:
  RowReader(std::string_view content, char delimiter, bool has_quoting, int64_t line = 1)
      : rest_(content), delimiter_(delimiter), has_quoting_(has_quoting), line_(line) {}

  bool is_done() const { return rest_.empty(); }
  char delimiter() const { return delimiter_; }
  RowReader without_quoting() const { return {rest_, delimiter_, false, line_}; }

  TableRow next() {
    TableRow row{.cells = {}, .line = line_, .fault = {}};
    for (bool has_more = true; has_more;) {
      const size_t start = std::min(rest_.find_first_not_of(' '), rest_.size());
      const bool is_quoted = has_quoting_ && rest_.substr(start).starts_with('"');
      row.cells.push_back(cell_trimmed(is_quoted ? take_quoted(start, row) : take_bare()));
      has_more = rest_.starts_with(delimiter_);
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    ++line_;
    row.fields = row.cells.size();
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    return row;
  }

 private:
  std::string take_bare() {
    const auto is_end = [this](char letter) { return letter == delimiter_ || letter == '\n'; };
    const std::string_view cell(rest_.begin(), std::ranges::find_if(rest_, is_end));
    rest_.remove_prefix(cell.size());
    return std::string(cell);
  }

  /// If the quotes are not as they should be, it notes that, and takes them as text.
  std::string take_quoted(size_t opening, TableRow& row) {
    std::string cell;
    size_t at = opening + 1;
    for (bool is_closed = false; !is_closed;) {
      const size_t quote = rest_.find('"', at);
      if (quote == std::string::npos) {
        row.fault = "a quote is opened and never closed";
        return take_bare();
      }
      is_closed = !rest_.substr(quote + 1).starts_with('"');
      cell.append(rest_.substr(at, quote - at + (is_closed ? 0 : 1)));
      at = quote + (is_closed ? 1 : 2);
    }
    at = std::min(rest_.find_first_not_of(' ', at), rest_.size());
    if (at < rest_.size() && rest_[at] != delimiter_ && rest_[at] != '\n') {
      row.fault = "a quoted field goes on after its closing quote; write a quote within it as \"\"";
      return take_bare();
    }
    line_ += std::ranges::count(cell, '\n');
    rest_.remove_prefix(at);
    return cell;
  }

  std::string_view rest_;
  char delimiter_;
  bool has_quoting_;
  int64_t line_;
};

struct TableHeader {
  TableRow row;
  ColumnPlaces places;
  RowReader body;
};

/// The first row that has all the columns, with any delimiter. Titles and notes may come before it.
TableHeader find_header(std::string_view content, const std::string& file,
                        const TextColumns& columns, char likeliest) {
  std::optional<TableHeader> best;
  const auto merit = [](const TableHeader& header) {
    const bool fits = header.places.fault.empty();
    return std::tuple(fits, header.places.found, fits ? -header.row.line : 0,
                      header.row.cells.size());
  };
  for (const char delimiter : {likeliest, ',', ';', '\t', '|'}) {
    RowReader reader(content, delimiter, true);
    for (int64_t count = 0, rows = 0; !reader.is_done() && count < most_lines_before_header;
         ++count) {
      const TableRow row = reader.next();
      if (row.cells.empty()) continue;
      const TableHeader header{row, ColumnPlaces(row.cells, columns), reader};
      // Of the rows with no column that is wanted, a late one is no likely header.
      const bool is_candidate = header.places.found > 0 || (row.cells.size() > 1 && rows++ == 0);
      if (!best || (is_candidate && merit(header) > merit(*best))) best = header;
      if (header.places.fault.empty()) break;
    }
  }
  if (!best) fail<UsageError>("{} is empty", file);
  require<UsageError>(best->places.fault.empty(), "{}:{}: {}", file, best->row.line,
                      best->places.fault);
  return *best;
}

std::string too_wide(size_t fields, size_t usual) {
  return fmt::format("the row has {} fields, not {}; a text with the delimiter in it needs quotes",
                     fields, usual);
}

/// Those with something in them, up to the first that is at fault.
std::vector<TableRow> read_body(RowReader reader, const TableRow& header) {
  std::vector<TableRow> rows;
  while (!reader.is_done() && (rows.empty() || rows.back().fault.empty())) {
    TableRow row = reader.next();
    if (row.cells.empty() || row.cells == header.cells) continue;  // Files may have been joined.
    if (row.fault.empty() && row.cells.size() > header.cells.size()) {
      row.fault = too_wide(row.cells.size(), header.cells.size());
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

/// Spreadsheets quote the fields of a TSV file, but most scripts write quotes as they are.
std::vector<TableRow> rows_of(const TableHeader& header) {
  std::vector<TableRow> quoted = read_body(header.body, header.row);
  if (header.body.delimiter() != '\t' || quoted.empty()) return quoted;
  std::vector<TableRow> bare = read_body(header.body.without_quoting(), header.row);
  const size_t width = header.row.cells.size();
  const bool are_whole = std::ranges::all_of(bare, [&](const TableRow& row) {
    return row.fault.empty() && row.cells.size() > header.places.label.value_or(0) &&
           row.cells.size() > header.places.text;
  });
  const bool quotes_join_rows =
      width > 1 && bare.size() > quoted.size() &&
      std::ranges::all_of(bare, [&](const TableRow& row) { return row.cells.size() == width; });
  return are_whole && (!quoted.back().fault.empty() || quotes_join_rows) ? bare : quoted;
}

/// If the last column may be empty, a stray delimiter shifts the others and leaves no cell over.
void fault_shifted_rows(const TableHeader& header, std::vector<TableRow>& rows) {
  const size_t last = header.row.cells.size() - 1;
  if (rows.empty() || last == header.places.text || last == header.places.label) return;
  const size_t usual =
      std::max(header.row.fields, std::ranges::min(rows, {}, &TableRow::fields).fields);
  for (TableRow& row : rows) {
    if (row.fault.empty() && row.fields > usual) row.fault = too_wide(row.fields, usual);
  }
}

}  // namespace

TextRecords table_records(std::string_view content, const std::string& file,
                          const TextColumns& columns, char delimiter) {
  const TableHeader header = find_header(content, file, columns, delimiter);
  const auto shared_name = std::make_shared<const std::string>(file);
  TextRecords records;
  std::vector<TableRow> rows = rows_of(header);
  fault_shifted_rows(header, rows);
  for (TableRow& row : rows) {
    require<UsageError>(row.fault.empty(), "{}:{}: {}", file, row.line, row.fault);
    const auto cell = [&](std::optional<size_t> place) {
      return place && *place < row.cells.size() ? row.cells[*place] : std::string();
    };
    records.push_back(
        {{cell(header.places.text), cell(header.places.pair), cell(header.places.label)},
         shared_name,
         row.line});
  }
  return records;
}

}  // namespace stretto::data
