#include "stretto/data/tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "data/text/decoding.h"
#include "text/word_piece.h"

namespace stretto::data {
namespace {

bool has_capitals(const std::string& token) {
  return !token.starts_with('[') && !token.starts_with('<') &&
         std::ranges::any_of(token, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

}  // namespace

WordPiece::Impl::Impl(WordPieceParts parts)
    : tokens(std::move(parts.vocabulary)),
      vocabulary_size(tokens.size()),
      normalizer(parts.options, std::ranges::none_of(tokens, has_capitals)),
      model_max_length(parts.model_max_length),
      marks_pairs(parts.marks_pairs) {
  tokens.reserve(tokens.size() + parts.added.size());  // The tables point into it.
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    const std::string_view token = tokens[id];
    require<UsageError>(token.find_first_of("\r\n") == std::string::npos,
                        "token {} of the vocabulary has a line break", id);
    starting[token] = id;
    if (token.starts_with(continuation_prefix))
      continuing[token.substr(continuation_prefix.size())] = id;
    longest = std::max(longest, token.size());
  }

  const auto keep_whole = [&](const AddedToken& token) {
    if (!starting.contains(token.content)) tokens.push_back(token.content);
    const int64_t id =
        starting.contains(token.content) ? starting.at(token.content) : std::ssize(tokens) - 1;
    added.emplace(id, token);
    if (token.is_normalized) {
      normalized_finder.add(normalizer.normalized(token.content), id, token);
    } else {
      raw_finder.add(token.content, id, token);
    }
    return id;
  };
  std::ranges::for_each(parts.added, keep_whole);
  const auto id_of = [&](const std::string& token) {
    for (const auto& [id, one] : added) {
      if (one.content == token) return id;
    }
    require<UsageError>(starting.contains(token),
                        "the vocabulary has no {}; it must have a token on each line", token);
    return keep_whole({token});
  };
  const auto& [pad, unknown, cls, sep, mask] = parts.specials;
  special = {id_of(pad), id_of(unknown), id_of(cls), id_of(sep), id_of(mask)};
}

void WordPiece::Impl::add_word(std::string_view word, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  bool is_known = std::ranges::count_if(word, starts_a_letter) <= longest_word;
  for (const Table* table = &starting; is_known && !word.empty(); table = &continuing) {
    size_t length = std::min(word.size(), longest);
    while (length > 0 && !table->contains(word.substr(0, length))) --length;
    is_known = length > 0;
    if (is_known) ids.push_back(table->at(word.substr(0, length)));
    word.remove_prefix(length);
  }
  if (is_known) return;
  ids.resize(before);
  ids.push_back(special.unknown);
}

std::vector<Option> WordPieceOptions::describe() {
  return {{"do_lower_case", do_lower_case, "By default as the vocabulary was made"},
          {"strip_accents", strip_accents,
           "By default as the vocabulary was made, or else as do_lower_case"},
          {"tokenize_chinese_chars", tokenize_chinese_chars,
           "Take each Chinese character as a word; by default as the vocabulary was made"}};
}

WordPiece::WordPiece(std::vector<std::string> tokens, const WordPieceOptions& options)
    : impl_(std::make_shared<Impl>(WordPieceParts{std::move(tokens), options})) {}

WordPiece::WordPiece(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

std::vector<int64_t> WordPiece::encode(std::string_view text) const {
  if (const std::optional<size_t> at = first_invalid_byte(text))
    fail("the text is not valid UTF-8, at byte {}", *at);
  std::vector<int64_t> ids;
  const auto add_words = [&](std::string_view normalized) {
    for_each_word(normalized, [&](std::string_view word) { impl_->add_word(word, ids); });
  };
  impl_->raw_finder.split(text, ids, [&](std::string_view raw) {
    impl_->normalized_finder.split(impl_->normalizer.normalized(raw), ids, add_words);
  });
  return ids;
}

std::string WordPiece::decode(const std::vector<int64_t>& ids) const {
  std::string text;
  for (const int64_t id : ids) {
    require(id >= 0 && id < size(), "decode: the id {} is outside the {} tokens", id, size());
    const std::string& token = tokens()[id];
    if (text.empty()) {
      text = token;
    } else if (token.starts_with(continuation_prefix)) {
      text.append(token, continuation_prefix.size());
    } else {
      text.append(" ").append(token);
    }
  }
  return text;
}

const std::vector<std::string>& WordPiece::tokens() const { return impl_->tokens; }
std::string WordPiece::text_of(int64_t id) const {
  const std::string token = decode({id});
  return token.starts_with(continuation_prefix) ? token.substr(continuation_prefix.size()) : token;
}

SpecialTokens WordPiece::special() const { return impl_->special; }
std::optional<int64_t> WordPiece::model_max_length() const { return impl_->model_max_length; }
bool WordPiece::marks_pairs() const { return impl_->marks_pairs; }

}  // namespace stretto::data
