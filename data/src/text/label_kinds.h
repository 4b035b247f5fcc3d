#pragma once

#include <map>
#include <string>
#include <vector>

#include "class_labels.h"

// From the labels in a file, of any LabelKind, to targets.
namespace stretto::data {

/// A list as `Text` holds it.
std::string marked_list(const std::vector<std::string>& items);
/// Of such a list, of one as Python prints it, or of a cell that is cut at any of `delimiters`.
std::vector<std::string> list_items(const std::string& cell, std::string_view delimiters = " \t\n");
/// Nothing if the cell says neither yes nor no.
std::optional<bool> flag_in(const std::string& cell);

struct LabelMeanings {
  std::vector<std::string> labels{};  ///< For each use, in one spelling; empty if it is missing.
  std::vector<std::string> classes{};
};
LabelMeanings meanings_of(const std::vector<LabelUse>& uses, const TextFileOptions& options);

/// Turns those meanings into numbers.
class TargetMaker {
 public:
  /// If no `classes` are given, they are those of the texts.
  TargetMaker(DatasetPtr texts, LabelKind kind, std::vector<std::string> classes);

  const std::vector<std::string>& classes() const { return classes_; }
  std::optional<int64_t> class_count() const {
    return classes_.empty() ? std::nullopt : std::optional(std::ssize(classes_));
  }
  /// Reads every label, so that a bad one is found before training.
  void check_all() const;
  /// Empty unless each text has one class.
  std::vector<int64_t> all_labels() const;
  /// `index` is the text's, for messages.
  Tensor target_of(const std::string& label, int64_t index) const;

 private:
  std::optional<int64_t> find(const std::string& label) const;
  int64_t place_of(const std::string& label, int64_t index) const;

  DatasetPtr texts_;
  LabelKind kind_;
  std::vector<std::string> classes_;
  std::map<std::string, int64_t> places_;
};

}  // namespace stretto::data
