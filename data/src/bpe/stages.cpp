#include "bpe/stages.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "bpe/pattern.h"
#include "core/check.h"
#include "core/text.h"
#include "data/text/decoding.h"

namespace stretto::data {
namespace {

using Stage = nlohmann::json;

/// A Sequence becomes its members, and null nothing.
std::vector<Stage> stages_in(const TokenizerFiles& files, const char* key, const char* members) {
  constexpr size_t most_stages = 32;
  std::vector<const Stage*> open;
  if (files.definition.contains(key)) open.push_back(&files.definition.at(key));
  std::vector<Stage> stages;
  while (!open.empty()) {
    const Stage& stage = *open.back();
    open.pop_back();
    if (stage.is_null()) continue;
    if (stage.at("type") != "Sequence") {
      stages.push_back(stage);
    } else {
      const Stage& list = stage.at(members);
      for (size_t i = list.size(); i-- > 0;) open.push_back(&list.at(i));
    }
    if (stages.size() > most_stages)
      files.refuse(tokenizer_definition_name,
                   fmt::format("a {} of more than {} stages", key, most_stages));
  }
  return stages;
}

[[noreturn]] void refuse_stage(const TokenizerFiles& files, const char* key, const Stage& stage) {
  files.refuse(tokenizer_definition_name,
               fmt::format("the {} {}", key, in_quotes(stage.at("type").get<std::string>())));
}

Pattern pattern_of(const Stage& stage) {
  const Stage& pattern = stage.at("pattern");
  const bool is_literal = pattern.contains("String");
  return Pattern(pattern.at(is_literal ? "String" : "Regex").get<std::string>(), is_literal);
}

/// Stages may lengthen a text, but a chain of them must not multiply it.
class GrowthLimit {
 public:
  explicit GrowthLimit(size_t bytes) : most_(64 * bytes + 1024) {}
  void check(size_t bytes) const {
    require(bytes <= most_, "the tokenizer's stages make the text far too long");
  }

 private:
  size_t most_;
};

std::string replaced(std::string_view text, const Pattern& pattern, std::string_view content) {
  const GrowthLimit limit(text.size());
  std::string result;
  for (const std::string_view match : pattern.matches_in(text)) {
    result.append(text.begin(), match.begin()).append(content);
    limit.check(result.size());
    text.remove_prefix(match.data() + match.size() - text.data());
  }
  return result.append(text);
}

std::string in_normal_form(std::string_view text, const std::string& form) {
  const int options = UTF8PROC_STABLE |
                      (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  require(size >= 0, "cannot bring a text into {}", form);
  return {bytes, bytes + size};
}

enum class Behavior : uint8_t {
  removed,
  isolated,
  merged_with_previous,
  merged_with_next,
  contiguous
};

Words cut_words(const Words& words, const Pattern& pattern, Behavior behavior,
                bool inverts = false) {
  Words result;
  for (const std::string& word : words) {
    std::optional<bool> previous;  // Whether the last piece was a delimiter.
    const auto add = [&](std::string_view piece, bool is_match) {
      if (piece.empty()) return;
      const bool is_delimiter = is_match != inverts;
      const bool joins =
          behavior == Behavior::contiguous ? previous == is_delimiter
          : behavior == Behavior::merged_with_previous
              ? previous == false && is_delimiter
              : behavior == Behavior::merged_with_next && previous == true && !is_delimiter;
      previous = is_delimiter;
      if (behavior == Behavior::removed && is_delimiter) return;
      (joins ? result.back() : result.emplace_back()).append(piece);
    };
    const char* done = word.data();
    for (const std::string_view match : pattern.matches_in(word)) {
      add({done, match.begin()}, false);
      add(match, true);
      done = match.data() + match.size();
    }
    add({done, word.data() + word.size()}, false);
  }
  return result;
}

PreTokenizer byte_level_stage(const Stage& stage) {
  const Pattern pattern(
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
  return [pattern, adds_space = stage.value("add_prefix_space", true),
          splits = stage.value("use_regex", true)](Words words, bool /*starts_text*/) {
    for (std::string& word : words)
      word.insert(0, adds_space && !word.starts_with(' ') ? 1 : 0, ' ');
    if (splits) words = cut_words(words, pattern, Behavior::isolated);
    for (std::string& word : words) {
      std::string letters;
      for (const char byte : word) letters += byte_letters().at(static_cast<uint8_t>(byte));
      word = std::move(letters);
    }
    return words;
  };
}

std::string prepend_scheme_of(const Stage& metaspace) {
  return metaspace.value("add_prefix_space", true) ? metaspace.value("prepend_scheme", "always")
                                                   : "never";
}

PreTokenizer metaspace_stage(const Stage& stage) {
  const auto mark = stage.at("replacement").get<std::string>();
  return
      [mark, space = Pattern(" "), marks = Pattern(mark, true), scheme = prepend_scheme_of(stage),
       splits = stage.value("split", true)](Words words, bool is_first) {
        for (std::string& word : words) {
          word = replaced(word, space, mark);
          if (!word.starts_with(mark) && (scheme == "always" || (scheme == "first" && is_first)))
            word.insert(0, mark);
          is_first = false;
        }
        return splits ? cut_words(words, marks, Behavior::merged_with_next) : words;
      };
}

PreTokenizer splitting_stage(const Pattern& pattern, Behavior behavior, bool inverts = false) {
  return [=](const Words& words, bool /*starts_text*/) {
    return cut_words(words, pattern, behavior, inverts);
  };
}

PreTokenizer pre_tokenizer_stage(const TokenizerFiles& files, const Stage& stage) {
  const Stage& type = stage.at("type");
  if (type == "ByteLevel") return byte_level_stage(stage);
  if (type == "Metaspace") return metaspace_stage(stage);
  if (type == "Digits") {
    return splitting_stage(Pattern(R"(\p{N})"), stage.value("individual_digits", false)
                                                    ? Behavior::isolated
                                                    : Behavior::contiguous);
  }
  if (type != "Split") refuse_stage(files, "pre_tokenizer", stage);
  constexpr std::array names{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                             "Contiguous"};
  const auto name = stage.at("behavior").get<std::string>();
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    files.refuse(tokenizer_definition_name, "the behavior " + in_quotes(name));
  return splitting_stage(pattern_of(stage), static_cast<Behavior>(found - names.begin()),
                         stage.value("invert", false));
}

}  // namespace

const std::array<std::string, 256>& byte_letters() {
  static const std::array<std::string, 256> letters = [] {
    std::array<std::string, 256> all;
    for (char32_t byte = 0, spare = 256; byte < all.size(); ++byte) {
      const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      append_utf8(is_printable ? byte : spare++, all.at(byte));
    }
    return all;
  }();
  return letters;
}

Normalizer normalizer_of(const TokenizerFiles& files) {
  std::vector<Normalizer> steps;
  for (const Stage& stage : stages_in(files, "normalizer", "normalizers")) {
    const auto type = stage.at("type").get<std::string>();
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps.emplace_back([type](const std::string& text) { return in_normal_form(text, type); });
    } else if (type == "Prepend") {
      steps.emplace_back([start = stage.at("prepend").get<std::string>()](const std::string& text) {
        return text.empty() ? text : start + text;
      });
    } else if (type == "Replace") {
      steps.emplace_back(
          [pattern = pattern_of(stage), content = stage.at("content").get<std::string>()](
              const std::string& text) { return replaced(text, pattern, content); });
    } else {
      refuse_stage(files, "normalizer", stage);
    }
  }
  return [steps](std::string text) {
    const GrowthLimit limit(text.size());
    for (const Normalizer& step : steps) limit.check((text = step(std::move(text))).size());
    return text;
  };
}

PreTokenizer pre_tokenizer_of(const TokenizerFiles& files) {
  std::vector<PreTokenizer> steps;
  for (const Stage& stage : stages_in(files, "pre_tokenizer", "pretokenizers"))
    steps.push_back(pre_tokenizer_stage(files, stage));
  return [steps](Words words, bool starts_text) {
    const auto size_of_all = [&] {
      size_t bytes = 0;
      for (const std::string& word : words) bytes += word.size();
      return bytes;
    };
    const GrowthLimit limit(size_of_all());
    for (const PreTokenizer& step : steps) {
      words = step(std::move(words), starts_text);
      limit.check(size_of_all());
    }
    return words;
  };
}

Frame frame_of(const TokenizerFiles& files) {
  Frame frame;
  const auto put = [&](std::optional<std::string>& place, const Stage& token) {
    if (place)
      files.refuse(tokenizer_definition_name, "more than one token at an end of each text");
    place = token.get<std::string>();
  };
  for (const Stage& stage : stages_in(files, "post_processor", "processors")) {
    const Stage& type = stage.at("type");
    if (type == "RobertaProcessing" || type == "BertProcessing") {
      put(frame.before, stage.at("cls").at(0));
      put(frame.after, stage.at("sep").at(0));
      frame.is_robertas = type == "RobertaProcessing";
    } else if (type == "TemplateProcessing") {
      const Stage pair = stage.value("pair", Stage());
      frame.is_robertas = pair.size() == 6 && pair.at(2) == pair.at(5) && pair.at(2) == pair.at(3);
      for (bool follows = false; const Stage& piece : stage.at("single")) {
        follows = follows || piece.contains("Sequence");
        if (piece.contains("Sequence")) continue;
        const auto id = piece.at("SpecialToken").at("id").get<std::string>();
        for (const Stage& token : stage.at("special_tokens").at(id).at("tokens"))
          put(follows ? frame.after : frame.before, token);
      }
    } else if (type != "ByteLevel") {  // That one changes only offsets.
      refuse_stage(files, "post_processor", stage);
    }
  }
  return frame;
}

TokenDecoder decoder_of(const TokenizerFiles& files) {
  TokenDecoder decoder;
  const std::vector<Stage> stages = stages_in(files, "decoder", "decoders");
  if (stages.empty()) files.refuse(tokenizer_definition_name, "a BPE model without a decoder");
  for (bool is_fused = false; const Stage& stage : stages) {
    const Stage& type = stage.at("type");
    if (type == "ByteLevel") {
      decoder.is_byte_level = true;
    } else if (type == "ByteFallback") {
      decoder.has_byte_fallback = true;
    } else if (type == "Fuse") {
      is_fused = true;
    } else if (type == "Metaspace") {
      decoder.space = stage.at("replacement");
      decoder.drops_first_space = prepend_scheme_of(stage) != "never";
    } else if (type == "Replace" && stage.at("content") == " " &&
               stage.at("pattern").contains("String")) {
      decoder.space = stage.at("pattern").at("String");
    } else if (type == "Strip" && is_fused && stage.at("content") == " " &&
               stage.at("start") == 1 && stage.at("stop") == 0) {
      decoder.drops_first_space = true;
    } else {
      refuse_stage(files, "decoder", stage);
    }
  }
  if (decoder.space.empty()) files.refuse(tokenizer_definition_name, "an empty mark for spaces");
  return decoder;
}

std::string TokenDecoder::bytes_of(const std::string& token) const {
  static const std::map<std::string_view, char> bytes_by_letter = [] {
    std::map<std::string_view, char> all;
    for (int byte = 0; byte < 256; ++byte) all[byte_letters().at(byte)] = static_cast<char>(byte);
    return all;
  }();
  if (uint8_t byte = 0; has_byte_fallback && token.size() == 6 && token.starts_with("<0x") &&
                        token.ends_with('>') &&
                        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5])
    return {static_cast<char>(byte)};
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const size_t length = is_byte_level             ? (static_cast<uint8_t>(rest[0]) < 0x80 ? 1 : 2)
                          : rest.starts_with(space) ? space.size()
                                                    : 1;
    const std::string_view part = rest.substr(0, length);
    const auto found = bytes_by_letter.find(part);
    if (is_byte_level && found == bytes_by_letter.end()) return token;  // An added token.
    bytes += is_byte_level ? found->second : part == space ? ' ' : part[0];
    rest.remove_prefix(part.size());
  }
  return bytes;
}

}  // namespace stretto::data
