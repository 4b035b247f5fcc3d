#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/data/tokenizer.h"
#include "text/tokenizer_files.h"

// The stages of a tokenizer.json around its model. One that is not known is refused by name.
namespace stretto::data {

using Normalizer = std::function<std::string(std::string)>;
Normalizer normalizer_of(const TokenizerFiles& files);

/// The letters that stand for bytes in a byte-level vocabulary: the printable ones of Latin-1 for
/// themselves, and those from U+0100 on for the rest.
const std::array<std::string, 256>& byte_letters();

using Words = std::vector<std::string>;
/// `starts_text` says whether no added token came before.
using PreTokenizer = std::function<Words(Words, bool starts_text)>;
PreTokenizer pre_tokenizer_of(const TokenizerFiles& files);

/// The tokens that the post-processor puts before and after a text.
struct Frame {
  std::optional<std::string> before{};
  std::optional<std::string> after{};
  bool is_robertas = false;  ///< `after` comes twice within a pair.
};
Frame frame_of(const TokenizerFiles& files);

struct TokenDecoder {
  /// They need not be whole letters.
  std::string bytes_of(const std::string& token) const;

  bool is_byte_level = false;
  bool has_byte_fallback = false;
  std::string space = " ";  ///< What stands for one in a token.
  bool drops_first_space = false;
};
TokenDecoder decoder_of(const TokenizerFiles& files);

/// All the stages together.
TokenizerPtr bpe_tokenizer_of(const TokenizerFiles& files);

}  // namespace stretto::data
