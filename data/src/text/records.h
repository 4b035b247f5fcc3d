#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/decoding.h"
#include "data/text/tables.h"
#include "stretto/data/text.h"

namespace stretto::data {

/// Which of a table's or a record's columns are the wanted ones.
struct ColumnPlaces {
  ColumnPlaces(const std::vector<std::string>& names, const TextColumns& wanted);

  /// "text from 'review', label from 'stars'; unused: 'id'"
  std::string describe(const std::vector<std::string>& names) const;

  bool is_used(size_t place) const {
    return place == text || place == pair || std::ranges::count(labels, place) > 0;
  }
  std::string label_of(const std::function<std::string(size_t)>& cell) const;

  /// Says which column is lacking or comes twice, and what there is; empty if all is well.
  std::string fault;
  bool lacks_only_label = false;
  bool has_label_columns = false;
  int found = 0;  ///< Of those that are needed.
  size_t text = 0;
  std::optional<size_t> pair;
  std::vector<size_t> labels;
};

/// Without the spaces around it, the non-breaking and zero-width ones of spreadsheets among them.
std::string cell_trimmed(std::string_view cell);

/// The texts in one file, which can be gone through again and again, and are never all held.
struct RecordSource {
  using Visit = std::function<void(const Text& text, int64_t line)>;

  std::function<void(const Visit&)> read;
  std::string columns{};  ///< Those that are used and those that are not, in words.
  char delimiter = 0;     ///< Of a table.
  /// Goes on after a row that is at fault.
  std::function<void(const VisitRow&)> read_whole_rows{};
};

/// Returns whether to go on.
using VisitObject = std::function<bool(const nlohmann::json& object, int64_t line)>;

// Errors start with the file and the line.
/// In JSON Lines, or in one list.
void for_each_object(const std::filesystem::path& file, const TextEncoding& encoding,
                     const VisitObject& visit, const VisitRow& on_fault = {});
RecordSource plain_records(const std::filesystem::path& file, const TextEncoding& encoding);
/// A word and its tag on each line, and an empty line after each sentence.
RecordSource conll_records(const std::filesystem::path& file, const TextEncoding& encoding);
/// JSON Lines, or one list of objects.
RecordSource json_records(const std::filesystem::path& file, const TextEncoding& encoding,
                          const TextColumns& columns);
/// `delimiter` is only the first that is tried.
RecordSource table_records(const std::filesystem::path& file, const TextEncoding& encoding,
                           const TextColumns& columns, char delimiter);

/// Any of those, by the file's name and the options.
RecordSource records_in_file(const std::filesystem::path& file, const TextEncoding& encoding,
                             const TextFileOptions& options);

}  // namespace stretto::data
