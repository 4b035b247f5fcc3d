#include "stretto/data/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "support/check.h"
#include "support/files.h"
#include "support/text.h"
#include "text/decoding.h"
#include "text/words.h"

namespace stretto::data {
namespace {

constexpr const char* vocabulary_name = "vocab.txt";
constexpr const char* settings_name = "tokenizer_config.json";

bool has_capitals(const std::string& token) {
  return !token.starts_with('[') && !token.starts_with('<') &&
         std::ranges::any_of(token, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

/// Fills in what `options` leaves open.
void read_settings(const std::filesystem::path& path, WordPieceOptions& options) try {
  const auto settings = nlohmann::json::parse(read_text(path));
  for (const Option& option : options.describe()) {
    const auto value = settings.find(option.name());
    if (option.get().empty() && value != settings.end() && !value->is_null())
      option.set({value->get<bool>() ? "true" : "false"});
  }
  const std::string kind = settings.value("tokenizer_class", "BertTokenizer");
  require<UsageError>(!kind.starts_with("BertJapanese"), "{}: the {} is not supported",
                      path.string(), in_quotes(kind));
  for (const nlohmann::json& added : settings.value("added_tokens_decoder", nlohmann::json())) {
    if (const std::string token = added.value("content", "["); !token.starts_with('['))
      warn("{}: the added token {} is not used", path.string(), in_quotes(token));
  }
} catch (const nlohmann::json::exception& error) {
  fail<UsageError>("{} is not a tokenizer's configuration: {}", path.string(),
                   on_one_line(error.what()));
}

}  // namespace

struct WordPiece::Impl {
  Impl(std::vector<std::string> all, const WordPieceOptions& options)
      : tokens(std::move(all)), splitter(options, std::ranges::none_of(tokens, has_capitals)) {
    for (int64_t id = 0; id < std::ssize(tokens); ++id) {
      const std::string_view token = tokens[id];
      require<UsageError>(token.find_first_of("\r\n") == std::string::npos,
                          "token {} of the vocabulary has a line break", id);
      starting[token] = id;
      if (token.starts_with(continuation_prefix))
        continuing[token.substr(continuation_prefix.size())] = id;
      longest = std::max(longest, token.size());
    }
    const auto id_of = [&](const char* token) {
      require<UsageError>(starting.contains(token),
                          "the vocabulary has no {}; it must have a token on each line", token);
      return starting.at(token);
    };
    special = {id_of("[PAD]"), id_of("[UNK]"), id_of("[CLS]"), id_of("[SEP]"), id_of("[MASK]")};
  }

  /// The longest token that fits, again and again; or one [UNK] for the whole word.
  void add_word(std::string_view word, std::vector<int64_t>& ids) const {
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

  std::optional<int64_t> special_at_start(std::string_view text) const {
    for (const int64_t id :
         {special.pad, special.unknown, special.cls, special.sep, special.mask}) {
      if (text.starts_with(tokens[id])) return id;
    }
    return std::nullopt;
  }

  using Table = std::unordered_map<std::string_view, int64_t>;
  std::vector<std::string> tokens;
  WordSplitter splitter;
  Table starting;
  Table continuing;
  size_t longest = 0;
  SpecialTokens special;
};

std::vector<Option> WordPieceOptions::describe() {
  return {{"do_lower_case", do_lower_case, "By default as the vocabulary was made"},
          {"strip_accents", strip_accents, "The same; or else as do_lower_case"},
          {"tokenize_chinese_chars", tokenize_chinese_chars,
           "Take each as a word; the same, or else true"}};
}

WordPiece::WordPiece(std::vector<std::string> tokens, const WordPieceOptions& options)
    : impl_(std::make_shared<Impl>(std::move(tokens), options)) {}

WordPiece WordPiece::load(const std::filesystem::path& path, const WordPieceOptions& options) {
  std::error_code ignored;
  std::filesystem::path file = expand_home(path);
  if (std::filesystem::is_directory(file, ignored)) file /= vocabulary_name;
  std::vector<std::string> tokens = split(read_text(file), '\n');
  for (std::string& token : tokens) token = trimmed(token);
  while (!tokens.empty() && tokens.back().empty()) tokens.pop_back();

  WordPieceOptions all = options;
  const std::filesystem::path settings = file.parent_path() / settings_name;
  if (std::filesystem::exists(settings, ignored)) read_settings(settings, all);
  try {
    return WordPiece(std::move(tokens), all);
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", file.string(), error.what());
  }
}

bool WordPiece::is_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(expand_home(folder) / vocabulary_name, ignored);
}

std::optional<int64_t> WordPiece::model_max_length() const { return std::nullopt; }

void WordPiece::save(const std::filesystem::path& folder,
                     std::optional<int64_t> model_max_length) const {
  nlohmann::json settings{{"tokenizer_class", "BertTokenizer"},
                          {"do_lower_case", impl_->splitter.lowers},
                          {"strip_accents", impl_->splitter.strips_accents},
                          {"tokenize_chinese_chars", impl_->splitter.separates_chinese}};
  if (model_max_length) settings["model_max_length"] = *model_max_length;
  write_file(expand_home(folder) / settings_name, settings.dump(2) + "\n");
  write_file(expand_home(folder) / vocabulary_name, join(tokens(), "\n") + "\n");
}

std::vector<int64_t> WordPiece::encode(std::string_view text) const {
  if (const std::optional<size_t> at = first_invalid_byte(text))
    fail("the text is not valid UTF-8, at byte {}", *at);
  std::vector<int64_t> ids;
  size_t done = 0;
  const auto add_words_before = [&](size_t end) {
    impl_->splitter.for_each_word(text.substr(done, end - done),
                                  [&](std::string_view word) { impl_->add_word(word, ids); });
  };
  for (size_t at = text.find('['); at != std::string::npos; at = text.find('[', at + 1)) {
    const std::optional<int64_t> id = impl_->special_at_start(text.substr(at));
    if (!id) continue;
    add_words_before(at);
    ids.push_back(*id);
    done = at + tokens()[*id].size();
  }
  add_words_before(text.size());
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
const SpecialTokens& WordPiece::special() const { return impl_->special; }

}  // namespace stretto::data
