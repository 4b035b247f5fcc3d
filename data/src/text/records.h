#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/data/text.h"

namespace stretto::data {

struct TextRecord {
  Text text{};
  std::shared_ptr<const std::string> file{};  ///< Null if it is from none.
  int64_t line = 0;
};

using TextRecords = std::vector<TextRecord>;

/// The labels that occur, sorted by value if all are numbers.
std::vector<std::string> classes_among(const TextRecords& records);
DatasetPtr dataset_of(TextRecords records, std::vector<std::string> classes);
/// From a dataset of `Text`.
Text text_at(const Dataset& texts, int64_t index);

/// Which of a table's or a record's columns are the wanted ones.
struct ColumnPlaces {
  ColumnPlaces(const std::vector<std::string>& names, const TextColumns& wanted);

  /// Says which column is lacking or comes twice, and what there is; empty if all is well.
  std::string fault;
  int found = 0;  ///< Of those that are needed.
  size_t text = 0;
  std::optional<size_t> pair;
  std::optional<size_t> label;
};

/// Without the spaces around it, the non-breaking and zero-width ones of spreadsheets among them.
std::string cell_trimmed(std::string_view cell);

// These read text that `decode_text` gave. Errors start with `file` and the line.
TextRecords plain_records(std::string_view content, const std::string& file);
TextRecords json_records(std::string_view content, const std::string& file,
                         const TextColumns& columns);
/// `delimiter` is only the first that is tried.
TextRecords table_records(std::string_view content, const std::string& file,
                          const TextColumns& columns, char delimiter);

}  // namespace stretto::data
