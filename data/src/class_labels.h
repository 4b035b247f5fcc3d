#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/core/error.h"
#include "stretto/data/text.h"

// How the labels in a table, or the names of folders, become classes.
namespace stretto::data {

/// What is thrown for labels that are no classes, but of another kind.
class OtherLabels : public UsageError {
 public:
  OtherLabels(LabelKind kind, const std::string& message) : UsageError(message), kind(kind) {}
  LabelKind kind;
};

/// A label as it is spelled.
struct LabelUse {
  std::string label{};
  int64_t count = 0;
  std::string origin{};  ///< Of the first use: a file and line, or a folder.
};

/// One spelling for one label: composed Unicode, and "1" for "1.0".
std::string canonical_label(std::string_view label);

/// The class that each label names, or nothing for one that marks a missing value. Without
/// `class_names`, what is ambiguous is a UsageError. With them, a label that is none of theirs and
/// no such mark is given back, for the caller to refuse.
std::vector<std::string> classes_meant_by(const std::vector<LabelUse>& uses,
                                          const std::vector<std::string>& class_names);

bool marks_missing_value(const std::string& label);

/// OtherLabels if the labels are measurements.
void refuse_scores(const std::vector<LabelUse>& uses);

/// Each once and without the empty one, by value if all are numbers.
std::vector<std::string> sorted_classes(std::vector<std::string> names);

/// "2 classes: cat (40), dog (38)", which stays short however many there are.
std::string describe_classes(const std::vector<std::string>& names,
                             const std::map<std::string, int64_t>& counts);

}  // namespace stretto::data
