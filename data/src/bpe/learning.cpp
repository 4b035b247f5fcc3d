#include <map>
#include <unordered_map>

#include "bpe/stages.h"
#include "core/check.h"
#include "data/text/decoding.h"
#include "stretto/data/bpe.h"
#include "stretto/data/text.h"
#include "text/merge_learner.h"
#include "text/words.h"

namespace stretto::data {
namespace {

constexpr const char* end_of_text_token = "<|endoftext|>";

/// GPT-2's, with no tokens yet.
TokenizerFiles byte_level_files() {
  const nlohmann::json byte_level{{"type", "ByteLevel"},
                                  {"add_prefix_space", false},
                                  {"trim_offsets", true},
                                  {"use_regex", true}};
  TokenizerFiles files;
  files.definition = {{"version", "1.0"},
                      {"pre_tokenizer", byte_level},
                      {"decoder", byte_level},
                      {"model", {{"type", "BPE"}}}};
  files.settings = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                    {"eos_token", end_of_text_token}};
  files.added = {{end_of_text_token}};
  return files;
}

std::map<std::string, int64_t> count_pieces(const Dataset& texts,
                                            const PreTokenizer& pre_tokenize) {
  constexpr size_t longest_piece = 256;  // A merge goes over the whole of each piece that it is in.
  std::map<std::string, int64_t> counts;
  size_t bytes = 0;
  for (int64_t index = 0; index < texts.size() && bytes < most_learning_bytes; ++index) {
    const std::string text = text_at(texts, index).text;
    require(!first_invalid_byte(text), "{} is not valid UTF-8", texts.name_of(index));
    bytes += text.size();
    for (const std::string& piece : pre_tokenize({text}, true))
      ++counts[piece.substr(0, longest_piece)];
  }
  std::erase_if(counts, [](const auto& entry) { return entry.first.size() == longest_piece; });
  return counts;
}

}  // namespace

TokenizerPtr learn_bpe_tokenizer(const Dataset& texts, int64_t size) {
  require<UsageError>(size > 256, "a vocabulary of bytes needs at least 257 tokens, not {}", size);
  TokenizerFiles files = byte_level_files();
  std::vector<std::string> tokens;
  std::unordered_map<std::string, int32_t> ids;
  const auto add_token = [&](const std::string& token) {
    const auto [entry, is_new] = ids.emplace(token, tokens.size());
    if (is_new) tokens.push_back(token);
    return entry->second;
  };
  add_token(end_of_text_token);
  for (const std::string& letter : byte_letters()) add_token(letter);

  MergeLearner learner;
  for (const auto& [piece, count] : count_pieces(texts, pre_tokenizer_of(files))) {
    std::vector<int32_t> letters;
    for (size_t at = 0, length = 0; at < piece.size(); at += length) {
      length = at + 1 < piece.size() && !starts_a_letter(piece[at + 1]) ? 2 : 1;
      letters.push_back(ids.at(piece.substr(at, length)));
    }
    learner.add_word(std::move(letters), count);
  }
  nlohmann::json merges = nlohmann::json::array();
  const auto merge = [&](MergeLearner::Pair pair) {
    merges.push_back(nlohmann::json::array({tokens[pair.first], tokens[pair.second]}));
    return add_token(tokens[pair.first] + tokens[pair.second]);
  };
  while (std::ssize(tokens) < size && learner.merge_next(merge)) {
  }

  files.definition["model"].update({{"vocab", ids}, {"merges", merges}});
  files.definition["added_tokens"].push_back(json_of(files.added[0]));
  files.definition["added_tokens"][0]["id"] = 0;
  return bpe_tokenizer_of(files);
}

}  // namespace stretto::data
