#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "core/files.h"

namespace stretto::recipes::commands {

/// Writes each answer as it comes: as a line of JSON or a table's row, and a mask as an image.
class PredictionOutput {
 public:
  /// `carried` are the columns of the inputs' tables.
  PredictionOutput(const PredictArguments& arguments, std::vector<std::string> carried,
                   Print print);

  void add(const Input& input, tasks::Prediction prediction);
  /// A table keeps its row, with the cause.
  void add_fault(const Input& input, const std::string& fault);
  void flush();
  void finish();

 private:
  using Cells = std::vector<std::pair<std::string, std::string>>;

  std::string write_mask_of(const Input& input, const Tensor& mask);
  void start_table(const Cells& first);
  void add_row(const Input& input, const Cells& answer, const std::string& fault);
  void add_line(const std::vector<std::string>& cells);

  const PredictArguments& arguments_;
  std::vector<std::string> carried_;
  Print print_;
  char delimiter_;  // 0 for JSON.
  std::optional<File> file_;
  std::string pending_;
  std::vector<std::string> columns_;  // Of the answers. The first of those decides them.
  std::vector<std::pair<Input, std::string>> early_faults_;
  std::set<std::string> mask_names_;
};

}  // namespace stretto::recipes::commands
