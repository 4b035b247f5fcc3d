#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/text.h"

namespace stretto::data {

/// Texts in memory, end to end, so that they take little more than their bytes.
class HeldTexts : public Dataset {
 public:
  /// A text gives its label and its file by their places among these.
  HeldTexts(std::vector<std::string> labels, std::vector<std::string> classes,
            std::vector<std::string> files = {});

  void reserve(size_t texts, size_t bytes);
  /// `text.label` is not used.
  void add(const Text& text, int32_t label, size_t file = 0, int64_t line = 0);

  int64_t size() const override { return std::ssize(rows_); }
  Sample get(int64_t index, SampleRandom& random) const override;
  std::vector<std::string> class_names() const override { return classes_; }
  std::string name_of(int64_t index) const override;
  const std::string& file_of(int64_t index) const { return files_.at(rows_.at(index).file); }

 private:
  struct Row {
    uint64_t start;  // Its pair ends where the next starts.
    uint32_t text_bytes;
    int32_t label;
    uint32_t line;
    uint32_t file : 31;
    uint32_t is_running : 1;
  };

  std::vector<std::string> labels_;
  std::vector<std::string> classes_;
  std::vector<std::string> files_;
  std::string bytes_;
  std::vector<Row> rows_;
};

}  // namespace stretto::data
