#include <algorithm>
#include <map>

#include "core/check.h"
#include "text/records.h"
#include "text/row_reader.h"

// CSV and TSV, as spreadsheets and scripts write them.
namespace stretto::data {
namespace {

constexpr int64_t most_lines_before_header = 100;

struct TableLayout {
  std::filesystem::path file;
  TextEncoding encoding;
  TableRow header;
  ColumnPlaces places;
  char delimiter;
  int64_t first_line;
  bool has_quoting = true;
  bool names_images = false;  ///< Their names are carried too, since a path takes their place.
};

/// The first row that has all the columns, with any delimiter. Titles and notes may come before it.
TableLayout find_header(const std::filesystem::path& file, const TextEncoding& encoding,
                        const TextColumns& columns, char likeliest) {
  std::optional<TableLayout> best;
  const auto merit = [](const TableLayout& layout) {
    const bool fits = layout.places.fault.empty();
    return std::tuple(fits, layout.places.found, fits ? -layout.header.line : 0,
                      layout.header.cells.size());
  };
  for (const char delimiter : {likeliest, ',', ';', '\t', '|'}) {
    RowReader reader(file, encoding, delimiter, true);
    TableRow row;
    for (int64_t count = 0, rows = 0; count < most_lines_before_header && reader.next(row);
         ++count) {
      if (row.cells.empty() && row.fault.empty()) continue;
      const TableLayout layout{file,      encoding,     row, ColumnPlaces(row.cells, columns),
                               delimiter, reader.line()};
      // Of the rows with no column that is wanted, a late one is no likely header.
      const bool is_candidate = layout.places.found > 0 || (row.cells.size() > 1 && rows++ == 0);
      if (!best || (is_candidate && merit(layout) > merit(*best))) best = layout;
      if (layout.places.fault.empty()) break;
    }
  }
  if (!best) fail<UsageError>("{} is empty", file.string());
  for (const std::string& fault : {best->header.fault, best->places.fault})
    require<UsageError>(fault.empty(), "{}:{}: {}", file.string(), best->header.line, fault);
  return *best;
}

std::string too_wide(size_t fields, size_t usual) {
  return fmt::format("the row has {} fields, not {}; a text with the delimiter in it needs quotes",
                     fields, usual);
}

/// Those with something in them; unless it `goes_on`, up to the first that is at fault.
template <class Visit>
void for_each_row(const TableLayout& layout, bool has_quoting, const Visit& visit,
                  bool goes_on = false) {
  const auto open_at = [&](int64_t line) {
    return std::make_unique<RowReader>(layout.file, layout.encoding, layout.delimiter, has_quoting,
                                       line);
  };
  std::unique_ptr<RowReader> reader = open_at(layout.first_line);
  const std::vector<std::string>& names = layout.header.cells;
  int returns_left = 16;  // Each reads the file up to there again.
  for (TableRow row; (goes_on || row.fault.empty()) && reader->next(row);) {
    // Files may have been joined, each with its header.
    if (row.fault.empty() && (row.cells.empty() || row.cells == names)) continue;
    // A stray quote has swallowed the lines after it.
    if (goes_on && !row.fault.empty() && reader->line() > row.line + 1) {
      if (returns_left-- > 0) reader = open_at(row.line + 1);
      if (returns_left < 0)
        row.fault += fmt::format("; the lines up to {} are lost with it", reader->line() - 1);
    }
    if (row.fault.empty() && row.cells.size() > names.size())
      row.fault = too_wide(row.cells.size(), names.size());
    visit(row);
  }
}

/// Spreadsheets quote the fields of a TSV file, but most scripts write quotes as they are.
bool are_quotes_text(const TableLayout& layout) {
  int64_t quoted_rows = 0;
  bool has_fault = false;
  for_each_row(layout, true, [&](const TableRow& row) {
    ++quoted_rows;
    has_fault = !row.fault.empty();
  });
  const size_t width = layout.header.cells.size();
  size_t last_needed = layout.places.text;
  for (const size_t label : layout.places.labels) last_needed = std::max(last_needed, label);
  int64_t bare_rows = 0;
  bool are_whole = true;
  bool are_full = width > 1;
  for_each_row(layout, false, [&](const TableRow& row) {
    ++bare_rows;
    // A label may be empty, but its field must be there.
    are_whole &= row.fault.empty() && row.fields > last_needed;
    are_full &= row.cells.size() == width;
  });
  return are_whole && (has_fault || (are_full && bare_rows > quoted_rows));
}

void read_table(const TableLayout& layout, const RecordSource::Visit& visit) {
  const ColumnPlaces& places = layout.places;
  const std::string file = layout.file.string();
  std::map<size_t, int64_t> first_line_by_fields;
  for_each_row(layout, layout.has_quoting, [&](TableRow& row) {
    require<UsageError>(row.fault.empty(), "{}:{}: {}", file, row.line, row.fault);
    first_line_by_fields.try_emplace(row.fields, row.line);
    const auto cell = [&](std::optional<size_t> place) {
      return place && *place < row.cells.size() ? row.cells[*place] : std::string();
    };
    visit({cell(places.text), cell(places.pair), places.label_of(cell)}, row.line);
  });

  // If the last column may be empty, a stray delimiter shifts the others and leaves no cell over.
  const size_t last = layout.header.cells.size() - 1;
  if (first_line_by_fields.empty() || last == places.text ||
      std::ranges::count(places.labels, last) > 0)
    return;
  const size_t usual = std::max(layout.header.fields, first_line_by_fields.begin()->first);
  const auto wide = std::min_element(
      first_line_by_fields.upper_bound(usual), first_line_by_fields.end(),
      [](const auto& one, const auto& other) { return one.second < other.second; });
  if (wide != first_line_by_fields.end())
    fail<UsageError>("{}:{}: {}", file, wide->second, too_wide(wide->first, usual));
}

void read_whole_rows(const TableLayout& layout, const VisitRow& visit) {
  const std::vector<std::string>& names = layout.header.cells;
  const auto take = [&](TableRow& row) {
    row.cells.resize(names.size());
    const ColumnPlaces& places = layout.places;
    WholeRow record{{row.cells[places.text], places.pair ? row.cells[*places.pair] : ""},
                    row.line,
                    {},
                    row.fault};
    for (size_t i = 0; i < names.size(); ++i) {
      if (!places.is_used(i) || layout.names_images)
        record.cells.emplace_back(names[i], row.cells[i]);
    }
    visit(record);
  };
  for_each_row(layout, layout.has_quoting, take, true);
}

}  // namespace

RecordSource table_records(const std::filesystem::path& file, const TextEncoding& encoding,
                           const TextColumns& columns, char delimiter) {
  TableLayout layout = find_header(file, encoding, columns, delimiter);
  layout.names_images = columns.names_images;
  layout.has_quoting = layout.delimiter != '\t' || !are_quotes_text(layout);
  return {[layout](const RecordSource::Visit& visit) { read_table(layout, visit); },
          layout.places.describe(layout.header.cells), layout.delimiter,
          [layout](const VisitRow& visit) { read_whole_rows(layout, visit); }};
}

}  // namespace stretto::data
