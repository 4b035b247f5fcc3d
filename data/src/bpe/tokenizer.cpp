#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "bpe/chat_template.h"
#include "bpe/merging.h"
#include "bpe/stages.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "stretto/data/bpe.h"
#include "text/token_spans.h"
#include "text/words.h"

namespace stretto::data {
namespace {

void check_utf8(std::string_view text) {
  if (const std::optional<size_t> place = first_invalid_byte(text))
    fail("the text is not UTF-8 at byte {}", *place);
}

/// With U+FFFD for each letter that is cut short, and for each other byte that belongs to none.
std::string as_valid_utf8(std::string_view bytes) {
  using Json = nlohmann::json;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

class BpeTokenizer : public Tokenizer {
 public:
  explicit BpeTokenizer(const TokenizerFiles& files)
      : model_(files),
        normalize_(normalizer_of(files)),
        pre_tokenize_(pre_tokenizer_of(files)),
        decoder_(decoder_of(files)),
        chat_(ChatTemplate::of(files)),
        tokens_(model_.tokens()),
        model_max_length_(files.model_max_length()),
        definition_(files.definition.dump()),
        settings_(files.settings) {
    std::map<std::string, int64_t> added;
    for (const AddedToken& token : files.added) {
      const int64_t id = added[token.content] =
          model_.id_of(token.content).value_or(std::ssize(tokens_));
      if (id == std::ssize(tokens_)) tokens_.push_back(token.content);
      const std::string pattern = token.is_normalized ? normalize_(token.content) : token.content;
      (token.is_normalized ? normalized_tokens_ : raw_tokens_).add(pattern, id, token);
      if (!token.is_special) continue;
      special_tokens_.add(token.content, id, {});
      special_ids_.insert(id);
    }
    const auto id_of = [&](const std::optional<std::string>& token) {
      if (!token || token->empty()) return SpecialTokens::none;
      const std::optional<int64_t> id =
          added.contains(*token) ? added.at(*token) : model_.id_of(*token);
      if (!id) files.refuse(tokenizer_definition_name, "the unknown token " + in_quotes(*token));
      return *id;
    };
    const Frame frame = frame_of(files);
    end_ = id_of(files.special_token("eos_token", ""));
    // RoBERTa's files leave these to its class.
    const auto usual = [&](const char* token, const std::string& otherwise) {
      return frame.is_robertas && added.contains(token) ? token : otherwise;
    };
    special_ = {.pad = std::max<int64_t>(
                    id_of(files.special_token(
                        "pad_token", usual("<pad>", files.special_token("eos_token", "")))),
                    0),
                .unknown = model_.unknown().value_or(SpecialTokens::none),
                .cls = id_of(frame.before),
                .sep = id_of(frame.after),
                .mask = id_of(files.special_token("mask_token", usual("<mask>", ""))),
                .repeats_sep = frame.is_robertas};
  }

  std::vector<int64_t> encode(std::string_view text) const override {
    check_utf8(text);
    return encode_marked(text);
  }

  std::string decode(const std::vector<int64_t>& ids) const override {
    std::string bytes;
    for (const int64_t id : ids) {
      require(id >= 0 && id < size(), "decode: there is no token {} among {}", id, size());
      bytes += decoder_.bytes_of(tokens_[id]);
    }
    if (decoder_.drops_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
    return as_valid_utf8(bytes);
  }

  const std::vector<std::string>& tokens() const override { return tokens_; }
  SpecialTokens special() const override { return special_; }
  bool is_special(int64_t id) const override { return special_ids_.contains(id); }
  std::optional<int64_t> end_of_text() const override {
    return end_ != SpecialTokens::none ? std::optional(end_) : std::nullopt;
  }
  std::optional<int64_t> model_max_length() const override { return model_max_length_; }
  std::string chat_template() const override { return chat_ ? chat_->source() : ""; }

  std::vector<int64_t> apply_chat_template(const std::vector<ChatMessage>& messages,
                                           bool add_generation_prompt) const override {
    if (!chat_) return Tokenizer::apply_chat_template(messages, add_generation_prompt);
    return encode_marked(chat_->render(guarded(messages), add_generation_prompt));
  }

  // Few templates mark the answers. Each shows as what changes if another text takes its place.
  ChatTokens find_answers(const std::vector<ChatMessage>& given,
                          int64_t most_tokens) const override {
    if (!chat_) return Tokenizer::find_answers(given, most_tokens);
    std::vector<ChatMessage> messages = guarded(given);
    const std::string whole = chat_->render(messages, false);
    ChatTokens result{encode_marked(whole)};
    const auto tokens_before = [&](size_t byte) {
      return tokens_within(encode_marked(std::string_view(whole).substr(0, byte)), result.ids,
                           *this);
    };
    for (int64_t i = 0; i < std::ssize(messages); ++i) {
      if (messages[i].role != "assistant") continue;
      // Control codes are single bytes, so that no match ends within a letter.
      std::string own = std::exchange(messages[i].content, "\x01");
      const std::string other = chat_->render(messages, false);
      messages[i].content = std::move(own);
      size_t begin = std::ranges::mismatch(whole, other).in1 - whole.begin();
      const size_t end =
          whole.rend() -
          std::ranges::mismatch(std::views::reverse(whole), std::views::reverse(other)).in1;
      if (begin >= end) continue;  // It is empty, or the template leaves it out.
      while (begin > 0 && whole[begin - 1] == ' ') --begin;  // A prompt may end before a space.
      begin =
          std::min(begin, end_of_prompt(*chat_, {messages.begin(), messages.begin() + i}, whole));
      result.answers.push_back(
          {i, tokens_before(begin), end_of_turn(tokens_before(end), result.ids)});
      if (result.answers.back().end > most_tokens) break;
    }
    return result;
  }

  void save(const std::filesystem::path& folder, std::optional<int64_t> length) const override {
    const std::filesystem::path place = expand_home(folder);
    nlohmann::json settings = settings_;
    if (length) settings["model_max_length"] = *length;
    write_file(place / tokenizer_definition_name, definition_);
    write_file(place / tokenizer_settings_name, settings.dump(2) + "\n");
    std::error_code ignored;
    std::filesystem::remove(place / chat_template_name, ignored);
    if (chat_) write_file(place / chat_template_name, chat_->source());
  }

 private:
  std::vector<ChatMessage> guarded(std::vector<ChatMessage> messages) const {
    for (auto& [role, content] : messages) {
      check_utf8(content);
      check_utf8(role);
      if (role != "assistant") content = marked(content);
      role = marked(role);
    }
    return messages;
  }

  /// The model must learn all that follows the prompt which it will be given, such as the empty
  /// thoughts that Qwen3's template adds. It is npos if `whole` does not start with the prompt for
  /// what comes after `earlier`.
  static size_t end_of_prompt(const ChatTemplate& chat, const std::vector<ChatMessage>& earlier,
                              const std::string& whole) {
    if (earlier.empty() || earlier.back().role == "system") return std::string::npos;
    const std::string prompt = chat.render(earlier, true);
    return whole.starts_with(prompt) && prompt != chat.render(earlier, false) ? prompt.size()
                                                                              : std::string::npos;
  }

  /// The place after the special token that ends an answer, whose own tokens go up to `end`. One
  /// more may hold its last letters together with a line break. If nothing else follows, the end of
  /// the text is added, so that the model learns to stop.
  int64_t end_of_turn(int64_t end, std::vector<int64_t>& ids) const {
    for (int64_t at = end; at < std::ssize(ids); ++at) {
      if (is_special(ids[at])) return at + 1;
      if (at > end && !trimmed(text_of(ids[at])).empty()) return end + 1;
    }
    if (end_ != SpecialTokens::none) ids.push_back(end_);
    return std::ssize(ids);
  }

  /// With a mark after the first letter of each special token, so that it is not found.
  std::string marked(std::string_view text) const {
    std::string result;
    for (size_t at = 0; at < text.size();) {
      const auto end =
          std::find_if(text.begin() + at + 1, text.end(), starts_a_letter) - text.begin();
      result.append(text.substr(at, end - at));
      if (special_tokens_.has_one_at(text.substr(at))) result += jinja::text_mark;
      at = end;
    }
    return result;
  }

  /// The normalizer cannot take marks. If it changes a piece that has some, every special token in
  /// its result gets one.
  std::string normalized(std::string_view piece) const {
    std::string text(piece);
    const bool had_marks = std::erase(text, jinja::text_mark) > 0;
    check_utf8(text);
    const std::string normal = normalize_(text);
    return normal == text ? std::string(piece) : had_marks ? marked(normal) : normal;
  }

  std::vector<int64_t> encode_marked(std::string_view text) const {
    std::vector<int64_t> ids;
    raw_tokens_.split(text, ids, [&](std::string_view piece) {
      const bool starts_text = piece.data() == text.data();
      const std::string normal = normalized(piece);
      normalized_tokens_.split(normal, ids, [&](std::string_view part) {
        Words words{std::string(part)};
        std::erase(words[0], jinja::text_mark);
        if (words[0].empty()) return;
        for (const std::string& word :
             pre_tokenize_(std::move(words), starts_text && part.data() == normal.data()))
          model_.encode(word, ids);
      });
    });
    return ids;
  }

  BpeModel model_;
  Normalizer normalize_;
  PreTokenizer pre_tokenize_;
  TokenDecoder decoder_;
  std::optional<ChatTemplate> chat_;
  std::vector<std::string> tokens_;
  TokenFinder raw_tokens_;
  TokenFinder normalized_tokens_;
  TokenFinder special_tokens_;
  std::set<int64_t> special_ids_;
  SpecialTokens special_;
  int64_t end_ = SpecialTokens::none;
  std::optional<int64_t> model_max_length_;
  std::string definition_;
  nlohmann::json settings_;
};

}  // namespace

TokenizerPtr bpe_tokenizer_of(const TokenizerFiles& files) {
  return std::make_shared<BpeTokenizer>(files);
}

bool has_bpe_tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path file = expand_home(folder) / tokenizer_definition_name;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  const nlohmann::json definition = nlohmann::json::parse(read_text(file), nullptr, false);
  return definition.contains("model") && definition.at("model").contains("merges");
}

TokenizerPtr load_bpe_tokenizer(const std::filesystem::path& path) try {
  std::error_code ignored;
  const std::filesystem::path given = expand_home(path);
  const std::filesystem::path file =
      std::filesystem::is_directory(given, ignored) ? given / tokenizer_definition_name : given;
  require<UsageError>(std::filesystem::is_regular_file(file, ignored), "there is no file {}",
                      file.string());
  return bpe_tokenizer_of({file.parent_path(), file});
} catch (const nlohmann::json::exception& error) {
  fail<UsageError>("{} is not a tokenizer: {}", path.string(), on_one_line(error.what()));
}

}  // namespace stretto::data
