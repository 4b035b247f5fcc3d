#include "text/held_texts.h"

#include <map>
#include <utility>

#include "class_labels.h"
#include "core/check.h"

namespace stretto::data {

HeldTexts::HeldTexts(std::vector<std::string> labels, std::vector<std::string> classes,
                     std::vector<std::string> files)
    : labels_(std::move(labels)), classes_(std::move(classes)), files_(std::move(files)) {}

void HeldTexts::reserve(size_t texts, size_t bytes) {
  rows_.reserve(texts);
  bytes_.reserve(bytes);
}

void HeldTexts::add(const Text& text, int32_t label, size_t file, int64_t line) {
  require<UsageError>(text.text.size() <= UINT32_MAX, "a text has more than 4 GiB");
  rows_.push_back({bytes_.size(), static_cast<uint32_t>(text.text.size()), label,
                   static_cast<uint32_t>(line), static_cast<uint32_t>(file),
                   text.is_running ? 1U : 0U});
  bytes_.append(text.text).append(text.pair);
}

Sample HeldTexts::get(int64_t index, SampleRandom& /*random*/) const {
  require(index >= 0 && index < size(), "dataset: there is no text {} among {}", index, size());
  const Row& row = rows_[index];
  const size_t middle = row.start + row.text_bytes;
  const size_t end = index + 1 < size() ? rows_[index + 1].start : bytes_.size();
  return {.custom =
              Text{bytes_.substr(row.start, row.text_bytes), bytes_.substr(middle, end - middle),
                   labels_[row.label], row.is_running == 1}};
}

std::string HeldTexts::name_of(int64_t index) const {
  const Row& row = rows_.at(index);
  return files_.empty() ? fmt::format("text {}", index + 1)
                        : fmt::format("{}:{}", files_[row.file], row.line);
}

DatasetPtr texts(std::vector<Text> texts) {
  std::map<std::string, int32_t> places;
  std::vector<std::string> labels;
  for (const Text& text : texts) {
    if (places.emplace(text.label, labels.size()).second)
      labels.push_back(canonical_label(text.label));
  }
  const auto held = std::make_shared<HeldTexts>(labels, sorted_classes(labels));
  for (Text& text : texts) {
    held->add(text, places.at(text.label));
    text = {};
  }
  return held;
}

}  // namespace stretto::data
