#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/splits.h"

// The one rule for which files and folders name a split, of texts and of images alike.
namespace stretto::data {

/// Those for evaluation are in the order of preference, so a test set is the last to be used.
enum class SplitWord : uint8_t { none, train, val, valid, validation, dev, eval, test };

struct NamedSplit {
  SplitWord word = SplitWord::none;
  /// The name says nothing else, or its neighbour differs only in this word.
  bool is_certain = false;

  bool is_for_evaluation() const { return word > SplitWord::train; }
};

/// For the entries of one folder. "night_train.txt" among other books names no split.
std::vector<NamedSplit> splits_named_by(const std::vector<std::string>& names);

/// In lower case, cut at capitals and at all that is not a letter.
std::vector<std::string> words_of_name(const std::string& name);

}  // namespace stretto::data
