#pragma once

#include <string>

namespace stretto::recipes {

/// The dataset that reads a task's data. Labelled images may instead be an "image_table".
inline const char* usual_dataset(const std::string& task, bool reads_text) {
  if (!reads_text) return task == "segmentation" ? "image_masks" : "image_folder";
  if (task == "tagging") return "tagged_text";
  if (task == "embedding") return "text_pairs";
  if (task == "causal_language_modeling") return "packed_text";
  return task == "masked_language_modeling" ? "masked_text" : "labelled_text";
}

}  // namespace stretto::recipes
