#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "stretto/nn/bert.h"

// What sentence-transformers adds to a model folder.
namespace stretto::tasks {

/// The first marks such a folder.
inline constexpr std::array sentence_files{"modules.json", "1_Pooling/config.json",
                                           "sentence_bert_config.json",
                                           "config_sentence_transformers.json"};

struct SentenceConfig {
  nn::PoolingOptions pooling{};
  std::optional<int64_t> max_tokens{};
};

/// A folder without those files gets the mean of its tokens, as it does there.
SentenceConfig read_sentence_config(const std::filesystem::path& folder);
void write_sentence_config(const std::filesystem::path& folder, const nn::PoolingOptions& pooling,
                           int64_t width);

}  // namespace stretto::tasks
