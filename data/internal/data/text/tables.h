#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stretto/data/text.h"

// Tables as a whole: their rows with every column, and what their labels are.
namespace stretto::data {

struct WholeRow {
  Text text{};
  int64_t line = 0;
  std::vector<std::pair<std::string, std::string>> cells{};  ///< Of the other columns, by name.
  std::string fault{};
};
using VisitRow = std::function<void(const WholeRow&)>;

/// One row at a time, so that no file is held. A row that is at fault does not end it.
void for_each_whole_row(const std::filesystem::path& file, const TextFileOptions& options,
                        const VisitRow& visit);

/// Whether it is a table, or a folder with one, that has a column of images' names.
bool lists_images(const std::filesystem::path& path, TextFileOptions options);

struct TableSurvey {
  /// The table itself, if it is the only one in a folder that has labels; otherwise the same path.
  std::filesystem::path path{};
  std::optional<LabelKind> label_kind{};  ///< Nothing for pairs of texts without a label.
  std::vector<std::string> label_columns{};
  std::string doubt{};  ///< Why the labels could also be of one class each.
};

/// Works out from the columns, and from the labels in them, what kind those are.
TableSurvey survey_table(const std::filesystem::path& path, Split split, TextFileOptions options);

}  // namespace stretto::data
