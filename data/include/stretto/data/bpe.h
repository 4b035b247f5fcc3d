#pragma once

#include <filesystem>

#include "stretto/data/tokenizer.h"

#pragma GCC visibility push(default)

// The tokenizers of language models: byte-pair encoding, on bytes or with bytes to fall back on.
namespace stretto::data {

/// Whether a folder has a tokenizer.json of this kind.
bool has_bpe_tokenizer(const std::filesystem::path& folder);

/// From such a folder or file, with the settings and the chat template beside it. It gives the ids
/// that `tokenizers` gives. A stage that it does not have is a UsageError that names it.
TokenizerPtr load_bpe_tokenizer(const std::filesystem::path& path);

/// A tokenizer like GPT-2's with at most `size` tokens, made by merging the commonest neighbours in
/// the first 64 MB of `texts`, which is a dataset of `Text`. It is the same every time.
TokenizerPtr learn_bpe_tokenizer(const Dataset& texts, int64_t size);

}  // namespace stretto::data

#pragma GCC visibility pop
