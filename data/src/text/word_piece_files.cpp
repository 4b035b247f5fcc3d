#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "text/tokenizer_files.h"
#include "text/word_piece.h"

// BERT's tokenizer in a Hugging Face folder.
namespace stretto::data {
namespace {

constexpr const char* vocabulary_name = "vocab.txt";

/// `transformers` builds these from the settings, whatever tokenizer.json says of case and accents.
const std::set<std::string> bert_classes{
    "BertTokenizer",      "ConvBertTokenizer",           "DistilBertTokenizer",
    "ElectraTokenizer",   "DPRContextEncoderTokenizer",  "LayoutLMTokenizer",
    "LxmertTokenizer",    "DPRQuestionEncoderTokenizer", "MobileBertTokenizer",
    "RetriBertTokenizer", "SqueezeBertTokenizer"};
/// These do what tokenizer.json says.
const std::set<std::string> general_classes{"PreTrainedTokenizer", "TokenizersBackend"};

bool has_file(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored);
}

std::vector<std::string> lines_of_vocabulary(const std::filesystem::path& file) {
  std::vector<std::string> tokens = split(read_text(file), '\n');
  for (std::string& token : tokens) token = std::string(trimmed(token));
  while (!tokens.empty() && tokens.back().empty()) tokens.pop_back();
  return tokens;
}

/// As "[CLS]:0 $A:0 [SEP]:0".
std::string spelled_template(const nlohmann::json& pieces) {
  std::vector<std::string> words;
  for (const nlohmann::json& piece : pieces) {
    const bool is_text = piece.contains("Sequence");
    const nlohmann::json& own = piece.at(is_text ? "Sequence" : "SpecialToken");
    words.push_back(fmt::format("{}{}:{}", is_text ? "$" : "", own.at("id").get<std::string>(),
                                own.at("type_id").get<int>()));
  }
  return join(words, " ");
}

void check_post_processor(const TokenizerFiles& files, const WordPieceParts& parts, bool is_bert) {
  const nlohmann::json step = files.definition.value("post_processor", nlohmann::json());
  if (step.is_null() && is_bert) return;
  const std::string type = step.is_null() ? "null" : step.value("type", "");
  const std::string& cls = parts.specials[2];
  const std::string& sep = parts.specials[3];
  if (type == "BertProcessing" && step.at("cls").at(0) == cls && step.at("sep").at(0) == sep)
    return;
  if (type != "TemplateProcessing")
    files.refuse(tokenizer_definition_name, "the post_processor " + type);
  const std::string single = fmt::format("{}:0 $A:0 {}:0", cls, sep);
  for (const auto& [key, usual] :
       {std::pair("single", single), std::pair("pair", fmt::format("{} $B:1 {}:1", single, sep))}) {
    if (const std::string own = spelled_template(step.at(key)); own != usual)
      files.refuse(tokenizer_definition_name, "the post_processor's template " + in_quotes(own));
  }
}

void check_steps(const TokenizerFiles& files) {
  const nlohmann::json usual{{"model",
                              {{"type", "WordPiece"},
                               {"continuing_subword_prefix", continuation_prefix},
                               {"max_input_chars_per_word", longest_word}}},
                             {"normalizer", {{"type", "BertNormalizer"}, {"clean_text", true}}},
                             {"pre_tokenizer", {{"type", "BertPreTokenizer"}}}};
  for (const auto& [name, keys] : usual.items()) {
    const nlohmann::json step = files.definition.value(name, nlohmann::json());
    if (step.is_null()) files.refuse(tokenizer_definition_name, name + " = null");
    // The first files had no type for their model.
    const nlohmann::json type = step.value("type", step.contains("merges") ? "BPE"
                                                   : name == "model"       ? "WordPiece"
                                                                           : "");
    if (type != keys.at("type"))
      files.refuse(tokenizer_definition_name, fmt::format("the {} {}", name, type.dump()));
    for (const auto& [key, expected] : keys.items()) {
      if (const nlohmann::json value = step.value(key, expected); value != expected)
        files.refuse(tokenizer_definition_name, fmt::format("{}.{} = {}", name, key, value.dump()));
    }
  }
}

/// Fills in what `options` leaves open, from the keys of `source` with these names.
void fill_options(const nlohmann::json& source, const char* lowering, const char* chinese,
                  WordPieceOptions& options) {
  const auto fill = [&](std::optional<bool>& option, const char* key) {
    if (const auto value = source.value(key, nlohmann::json()); !option && !value.is_null())
      option = value.get<bool>();
  };
  fill(options.do_lower_case, lowering);
  fill(options.strip_accents, "strip_accents");
  fill(options.tokenize_chinese_chars, chinese);
}

WordPieceParts parts_in(const TokenizerFiles& files, const std::filesystem::path& file,
                        const WordPieceOptions& options) {
  files.refuse_on_the_left("padding");
  const bool is_defined = !files.definition.is_null();
  const bool is_general = is_defined && general_classes.contains(files.class_name);
  if (!is_general && !files.class_name.empty() && !bert_classes.contains(files.class_name))
    files.refuse(
        files.settings.contains("tokenizer_class") ? tokenizer_settings_name : "config.json",
        "the tokenizer_class " + in_quotes(files.class_name));
  const bool is_bert = !is_general && files.has_settings;

  WordPieceParts parts{
      .options = options, .added = files.added, .model_max_length = files.model_max_length()};
  for (size_t i = 0; i < parts.specials.size(); ++i)
    parts.specials.at(i) = files.special_token(special_token_keys.at(i), parts.specials.at(i));
  if (const auto inputs = files.settings.find("model_input_names"); inputs != files.settings.end())
    parts.marks_pairs =
        std::ranges::count(inputs->get<std::vector<std::string>>(), "token_type_ids") > 0;
  if (is_bert) {
    fill_options(files.settings, "do_lower_case", "tokenize_chinese_chars", parts.options);
    parts.options.do_lower_case = parts.options.do_lower_case.value_or(true);
  }
  if (!is_defined) {
    parts.vocabulary = lines_of_vocabulary(file);
    return parts;
  }

  check_steps(files);
  check_post_processor(files, parts, is_bert);
  const nlohmann::json& model = files.definition.at("model");
  if (!is_bert) {
    parts.specials[1] = model.value("unk_token", "[UNK]");
    fill_options(files.definition.at("normalizer"), "lowercase", "handle_chinese_chars",
                 parts.options);
  }
  parts.vocabulary = vocabulary_in(model.at("vocab"), file);
  return parts;
}

}  // namespace

bool WordPiece::is_in(const std::filesystem::path& folder) {
  return has_file(expand_home(folder) / tokenizer_definition_name) ||
         has_file(expand_home(folder) / vocabulary_name);
}

WordPiece WordPiece::load(const std::filesystem::path& path, const WordPieceOptions& options) {
  std::error_code ignored;
  std::filesystem::path file = expand_home(path);
  if (std::filesystem::is_directory(file, ignored)) {
    require<UsageError>(is_in(file), "{} has neither a {} nor a {}", file.string(),
                        tokenizer_definition_name, vocabulary_name);
    file /=
        has_file(file / tokenizer_definition_name) ? tokenizer_definition_name : vocabulary_name;
  }
  WordPieceParts parts;
  try {
    const bool is_defined = lowercase(file.extension().string()) == ".json" && has_file(file);
    const TokenizerFiles files(file.parent_path(), is_defined ? file : std::filesystem::path());
    parts = parts_in(files, file, options);
  } catch (const nlohmann::json::exception& error) {
    fail<UsageError>("{}, or a JSON file beside it, is not a tokenizer's: {}", file.string(),
                     on_one_line(error.what()));
  }
  try {
    return WordPiece(std::make_shared<const Impl>(std::move(parts)));
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", file.string(), error.what());
  }
}

void WordPiece::save(const std::filesystem::path& folder,
                     std::optional<int64_t> model_max_length) const {
  nlohmann::json settings{{"tokenizer_class", "BertTokenizer"},
                          {"do_lower_case", impl_->normalizer.lowers},
                          {"strip_accents", impl_->normalizer.strips_accents},
                          {"tokenize_chinese_chars", impl_->normalizer.separates_chinese}};
  if (!model_max_length) model_max_length = impl_->model_max_length;
  if (model_max_length) settings["model_max_length"] = *model_max_length;
  if (!marks_pairs())
    settings["model_input_names"] = nlohmann::json::array({"input_ids", "attention_mask"});
  const auto [pad, unknown, cls, sep, mask, repeats_sep] = special();
  const std::array ids{pad, unknown, cls, sep, mask};
  for (size_t i = 0; i < ids.size(); ++i) settings[special_token_keys.at(i)] = tokens()[ids.at(i)];
  for (const auto& [id, token] : impl_->added) {
    settings["added_tokens_decoder"][std::to_string(id)] = json_of(token);
    if (token.is_special && !special().contains(id))
      settings["additional_special_tokens"].push_back(token.content);
  }
  std::string lines;
  for (size_t id = 0; id < impl_->vocabulary_size; ++id) lines.append(tokens()[id]).append("\n");

  const std::filesystem::path own = expand_home(folder);
  write_file(own / tokenizer_settings_name, settings.dump(2) + "\n");
  write_file(own / vocabulary_name, lines);
  std::error_code error;
  std::filesystem::remove(own / tokenizer_definition_name, error);
  require(!error, "cannot remove {}: {}", (own / tokenizer_definition_name).string(),
          error.message());
}

}  // namespace stretto::data
