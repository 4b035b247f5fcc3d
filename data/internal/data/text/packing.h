#pragma once

#include <functional>
#include <span>

#include "stretto/data/text.h"

namespace stretto::data {

/// Of an MDS dataset that has been tokenized.
inline constexpr const char* tokens_column = "tokens";

/// Whether the training split is plain text, and has no file of records.
bool holds_running_text(const std::filesystem::path& path, const TextFileOptions& options);

/// Gives the ids of each text in turn, with the tokens that begin and end a document.
void for_each_packed_text(const Dataset& texts, const Tokenizer& tokenizer,
                          const std::function<void(std::span<const int64_t>)>& visit);

}  // namespace stretto::data
