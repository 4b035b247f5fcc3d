#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/decoding.h"
#include "stretto/data/text.h"

namespace stretto::data {

/// Which of a table's or a record's columns are the wanted ones.
struct ColumnPlaces {
  ColumnPlaces(const std::vector<std::string>& names, const TextColumns& wanted);

  /// "text from 'review', label from 'stars'; unused: 'id'"
  std::string describe(const std::vector<std::string>& names) const;

  /// Says which column is lacking or comes twice, and what there is; empty if all is well.
  std::string fault;
  bool lacks_only_label = false;
  int found = 0;  ///< Of those that are needed.
  size_t text = 0;
  std::optional<size_t> pair;
  std::optional<size_t> label;
};

/// Without the spaces around it, the non-breaking and zero-width ones of spreadsheets among them.
std::string cell_trimmed(std::string_view cell);

/// The texts in one file, which can be gone through again and again, and are never all held.
struct RecordSource {
  using Visit = std::function<void(const Text& text, int64_t line)>;

  std::function<void(const Visit&)> read;
  std::string columns{};  ///< Those that are used and those that are not, in words.
};

/// Returns whether to go on.
using VisitObject = std::function<bool(const nlohmann::json& object, int64_t line)>;

// Errors start with the file and the line.
/// In JSON Lines, or in one list.
void for_each_object(const std::filesystem::path& file, const TextEncoding& encoding,
                     const VisitObject& visit);
RecordSource plain_records(const std::filesystem::path& file, const TextEncoding& encoding);
/// JSON Lines, or one list of objects.
RecordSource json_records(const std::filesystem::path& file, const TextEncoding& encoding,
                          const TextColumns& columns);
/// `delimiter` is only the first that is tried.
RecordSource table_records(const std::filesystem::path& file, const TextEncoding& encoding,
                           const TextColumns& columns, char delimiter);

}  // namespace stretto::data
