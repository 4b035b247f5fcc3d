#include <algorithm>
#include <map>

#include "export/gguf.h"
#include "generation/sampling.h"
#include "nn/config_file.h"

// llama.cpp does not follow a tokenizer.json. It has a name for each way of splitting a text.
namespace stretto::tasks {
namespace {

enum class TokenType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// What the pre-tokenizer does, a stage at a time.
std::string splitting_of(const nn::Config& stage) {
  const std::string type = stage.is_object() ? stage.value("type", "") : "";
  if (type == "Sequence") {
    std::string all;
    for (const nn::Config& inner : stage.at("pretokenizers")) all += splitting_of(inner);
    return all;
  }
  if (type == "ByteLevel")
    return fmt::format("{}{}", stage.value("add_prefix_space", true) ? "a space; " : "",
                       stage.value("use_regex", true) ? "words" : "");
  if (type == "Digits" && stage.value("individual_digits", false)) return "digits; ";
  if (type == "Split" && stage.at("behavior") == "Isolated" && !stage.value("invert", false))
    return stage.at("pattern").value("Regex", "?");
  return type + "; ";
}

std::string name_of_splitting(const nn::Config& definition) {
  const auto with_numbers = [](const char* numbers) {
    return fmt::format("{}{}{}", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)",
                       numbers, R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  };
  const std::map<std::string, std::string> names{{"words", "gpt-2"},
                                                 {"digits; words", "smollm"},
                                                 {with_numbers(R"(\p{N}{1,3})"), "llama-bpe"},
                                                 {with_numbers(R"(\p{N})"), "qwen2"}};
  const std::string splitting = splitting_of(definition.value("pre_tokenizer", nn::Config()));
  require<UsageError>(names.contains(splitting),
                      "Stretto knows no name of llama.cpp's for this pre-tokenizer: {}",
                      on_one_line(splitting));
  return names.at(splitting);
}

std::vector<std::string> spaced_merges(const nn::Config& model) {
  std::vector<std::string> merges;
  for (const nn::Config& merge : model.at("merges"))
    merges.push_back(merge.is_string() ? merge.get<std::string>()
                                       : join(merge.get<std::vector<std::string>>(), " "));
  return merges;
}

/// As SentencePiece has them: the token with the higher score is joined first.
std::vector<float> scores_of(const std::vector<std::string>& tokens,
                             std::vector<std::string> merges) {
  std::map<std::string, size_t> ranks;
  for (std::string& merge : merges) ranks.emplace(merge.erase(merge.find(' '), 1), ranks.size());
  std::vector<float> scores;
  scores.reserve(tokens.size());
  for (const std::string& token : tokens)
    scores.push_back(-static_cast<float>(ranks.contains(token) ? ranks.at(token) : merges.size()));
  return scores;
}

void add_vocabulary(GgufFile& file, const nn::Config& definition, const data::Tokenizer& tokenizer,
                    int64_t rows) {
  const nn::Config& model = definition.at("model");
  const bool has_bytes = model.value("byte_fallback", false);
  std::vector<std::string> tokens = tokenizer.tokens();
  std::vector<int32_t> types;
  const auto type_of = [&](int64_t id) {
    if (id >= tokenizer.size()) return TokenType::unused;
    if (has_bytes && id == tokenizer.special().unknown) return TokenType::unknown;
    if (tokenizer.is_special(id)) return TokenType::control;
    if (!model.at("vocab").contains(tokens[id])) return TokenType::user_defined;
    return has_bytes && tokens[id].size() == 6 && tokens[id].starts_with("<0x") ? TokenType::byte
                                                                                : TokenType::normal;
  };
  for (int64_t id = 0; id < rows; ++id) {
    if (id >= tokenizer.size()) tokens.push_back(fmt::format("[PAD{}]", id));
    types.push_back(static_cast<int32_t>(type_of(id)));
  }
  file.add_text("tokenizer.ggml.model", has_bytes ? "llama" : "gpt2");
  file.add_text("tokenizer.ggml.pre", has_bytes ? "default" : name_of_splitting(definition));
  file.add_list("tokenizer.ggml.tokens", tokens);
  file.add_list("tokenizer.ggml.token_type", types);
  if (has_bytes) {
    file.add_list("tokenizer.ggml.scores", scores_of(tokens, spaced_merges(model)));
    file.add_flag("tokenizer.ggml.add_space_prefix",
                  tokens.at(tokenizer.encode("a").at(0)).starts_with("\u2581"));
  } else {
    file.add_list("tokenizer.ggml.merges", spaced_merges(model));
  }
}

}  // namespace

void add_tokenizer(GgufFile& file, const ModelFolder& folder, int64_t rows) {
  const data::TokenizerPtr tokenizer = folder.tokenizer();
  const std::filesystem::path definition = folder.tokenizer_directory() / "tokenizer.json";
  require<UsageError>(tokenizer != nullptr && nn::is_file(definition), "{} has no tokenizer.json",
                      folder.name());
  const std::string text = read_file(definition, int64_t{1} << 30);
  try {
    add_vocabulary(file, nn::Config::parse(without_byte_order_mark(text, definition.string())),
                   *tokenizer, rows);
  } catch (const nn::Config::exception& error) {
    fail<UsageError>("{} is no tokenizer that GGUF can hold: {}", definition.string(),
                     on_one_line(error.what()));
  }

  const int64_t start = tokenizer->special().cls;
  std::set<int64_t> ends = GenerationConfig(folder.directory()).ends;
  const int64_t end = tokenizer->end_of_text().value_or(ends.empty() ? 0 : *ends.begin());
  ends.erase(end);
  file.add_flag("tokenizer.ggml.add_bos_token", start != data::SpecialTokens::none);
  file.add_count("tokenizer.ggml.bos_token_id", start != data::SpecialTokens::none ? start : end);
  file.add_count("tokenizer.ggml.eos_token_id", end);
  if (!ends.empty()) file.add_count("tokenizer.ggml.eot_token_id", *ends.rbegin());
  if (tokenizer->has_chat_template())
    file.add_text("tokenizer.chat_template", tokenizer->chat_template());
}

}  // namespace stretto::tasks
