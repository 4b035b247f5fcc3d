// Hugging Face's config.json.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "bert/parts.h"
#include "core/check.h"
#include "core/text.h"
#include "nn/config_file.h"
#include "nn/saved_weights.h"

namespace stretto::nn {
namespace {

constexpr std::array modern_keys{"local_attention", "global_attn_every_n_layers",
                                 "global_rope_theta", "local_rope_theta", "classifier_pooling"};

/// BERT's name for an option, and the family's.
std::vector<std::pair<const char*, const char*>> renamed_keys(BertFamily family) {
  if (family == BertFamily::distilbert) {
    return {{"hidden_size", "dim"},
            {"num_hidden_layers", "n_layers"},
            {"num_attention_heads", "n_heads"},
            {"intermediate_size", "hidden_dim"},
            {"hidden_act", "activation"},
            {"hidden_dropout_prob", "dropout"},
            {"attention_probs_dropout_prob", "attention_dropout"},
            {"classifier_dropout", "seq_classif_dropout"}};
  }
  if (family != BertFamily::modernbert) return {};
  return {{"hidden_act", "hidden_activation"},
          {"hidden_dropout_prob", "embedding_dropout"},
          {"hidden_dropout_prob", "mlp_dropout"},
          {"attention_probs_dropout_prob", "attention_dropout"},
          {"layer_norm_eps", "norm_eps"}};
}

BertFamily family_in(const Config& config) {
  std::string type = config.value("model_type", "bert");
  if (type.starts_with(changed_layers_prefix)) type.erase(0, type.find('-') + 1);
  const std::vector<std::string> types = enum_names(BertFamily());
  const auto found = std::ranges::find(types, type);
  require<UsageError>(found != types.end(), "the model_type {} is not supported; Stretto has {}",
                      in_quotes(type), join(types));
  return static_cast<BertFamily>(found - types.begin());
}

void check_architecture(const Config& config, const BertOptions& options) {
  std::vector<std::string> known;
  for (const char* kind : {"Model", "ForMaskedLM", "ForPreTraining", "ForSequenceClassification",
                           "ForTokenClassification"})
    known.push_back(fmt::format("{}{}", names_of(options).classes, kind));
  const Config listed = config.value("architectures", Config());
  for (const std::string& name :
       listed.is_null() ? std::vector<std::string>() : listed.get<std::vector<std::string>>()) {
    require<UsageError>(std::ranges::count(known, name) > 0,
                        "the architecture {} is not supported; Stretto has {}", in_quotes(name),
                        join(known));
  }
  require_values(config, {{"position_embedding_type", "absolute"},
                          {"is_decoder", false},
                          {"add_cross_attention", false},
                          {"tie_word_embeddings", true},
                          {"pruned_heads", Config::object()}});
  require<UsageError>(config.contains("hidden_size"), "it is not a BERT's: it has no hidden_size");
}

/// Newer files list what older ones give a rule for.
void read_modern_layers(const Config& config, BertOptions& options) {
  require_values(config, {{"attention_bias", false},
                          {"mlp_bias", false},
                          {"norm_bias", false},
                          {"classifier_bias", false},
                          {"decoder_bias", true},
                          {"classifier_activation", "gelu"}});
  require<UsageError>(config.value("rope_scaling", Config()).is_null(),
                      "rope_scaling is not supported");
  const Config ropes = config.value("rope_parameters", Config());
  for (const auto& [kind, theta] : {std::pair("full_attention", &options.global_rope_theta),
                                    {"sliding_attention", &options.local_rope_theta}}) {
    if (!ropes.contains(kind)) continue;
    require_values(ropes[kind], {{"rope_type", "default"}});
    *theta = ropes[kind].value("rope_theta", *theta);
  }
  const Config kinds = config.value("layer_types", Config());
  if (kinds.empty()) return;
  options.global_attn_every_n_layers =
      std::find(kinds.begin() + 1, kinds.end(), "full_attention") - kinds.begin();
  for (int64_t i = 0; i < std::ssize(kinds); ++i) {
    require<UsageError>(
        (kinds[i] == "full_attention") == (i % options.global_attn_every_n_layers == 0),
        "layer_types must have full_attention first, and then at even steps");
  }
}

BertOptions options_from(Config config) {
  BertOptions options{.model_type = family_in(config)};
  config.erase("model_type");
  if (is_modern(options)) {
    config.erase("layer_norm_eps");  // It reads only norm_eps.
    options.layer_norm_eps = 1e-5;
    options.hidden_dropout_prob = options.attention_probs_dropout_prob = 0;
  } else {
    for (const char* key : modern_keys) config.erase(key);
  }
  if (options.model_type == BertFamily::roberta) options.pad_token_id = 1;
  for (const auto& [ours, theirs] : renamed_keys(options.model_type)) {
    if (config.contains(theirs)) config[ours] = config[theirs];
  }
  check_architecture(config, options);
  if (config.contains("id2label")) options.num_labels = std::ssize(config["id2label"]);
  use_usual_activation_name(config, "hidden_act");
  set_from(config, options.describe());
  if (is_modern(options)) read_modern_layers(config, options);
  return options;
}

}  // namespace

std::vector<std::string> enum_names(BertFamily /*any*/) {
  return {"bert", "roberta", "distilbert", "modernbert"};
}

std::vector<Option> BertOptions::describe() {
  const auto up_to = [](double most) { return OptionRules{.range = Range::between(1, most)}; };
  const OptionRules probability{.range = Range::below_one()};
  return {
      {"vocab_size", vocab_size, "Rows of the word embeddings", up_to(1 << 22)},
      {"hidden_size", hidden_size, "Channels of each token", up_to(1 << 13)},
      {"num_hidden_layers", num_hidden_layers, "Layers", up_to(256)},
      {"num_attention_heads", num_attention_heads, "Heads in each layer", up_to(256)},
      {"intermediate_size", intermediate_size, "Channels inside a feed-forward", up_to(1 << 15)},
      {"hidden_act", hidden_act, "The activation of the feed-forward layers"},
      {"hidden_dropout_prob", hidden_dropout_prob, "Dropout of the channels", probability},
      {"attention_probs_dropout_prob", attention_probs_dropout_prob,
       "Dropout of attention's weights", probability},
      {"max_position_embeddings", max_position_embeddings, "The most tokens in a sequence",
       up_to(1 << 17)},
      {"type_vocab_size", type_vocab_size, "Token types: two, for pairs of texts", up_to(1024)},
      {"initializer_range",
       initializer_range,
       "The deviation of the first weights",
       {.range = Range::at_least(0)}},
      {"layer_norm_eps", layer_norm_eps, "Added to each variance", {.range = Range::at_least(0)}},
      {"pad_token_id", pad_token_id, "Its embedding starts at 0", {.range = Range::at_least(0)}},
      {"num_labels",
       num_labels,
       "Classes",
       {.range = Range::between(1, 1e6), .aliases = {"num_classes"}}},
      {"classifier_dropout", classifier_dropout, "By default hidden_dropout_prob", probability},
      {"model_type", model_type, "Which of the family"},
      {"local_attention", local_attention, "For modernbert: the tokens that a local layer sees",
       up_to(1 << 17)},
      {"global_attn_every_n_layers", global_attn_every_n_layers,
       "For modernbert: how often a layer sees them all", up_to(256)},
      {"global_rope_theta",
       global_rope_theta,
       "For modernbert: the rotary base of those layers",
       {Range::above(1)}},
      {"local_rope_theta",
       local_rope_theta,
       "For modernbert: that of the others",
       {Range::above(1)}},
      {"classifier_pooling", classifier_pooling, "For modernbert: what its classifier reads"},
  };
}

BertOptions read_bert_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, options_from);
}

void BertEncoder::check_config(const std::filesystem::path& folder) const {
  BertOptions own = options_;
  BertOptions saved = read_bert_config(folder);
  const std::vector<Option> ours = own.describe();
  const std::vector<Option> theirs = saved.describe();
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string& key = ours[i].name();
    // The other keys show in the shapes of the weights, or matter only to training.
    if (key != "hidden_act" && key != "layer_norm_eps" && key != "num_attention_heads" &&
        key != "model_type" && std::ranges::count(modern_keys, key) == 0)
      continue;
    require<UsageError>(
        ours[i].get() == theirs[i].get(),
        "{} is {} in its config.json, but {} in the model; make the model from read_bert_config",
        key, join(theirs[i].get()), join(ours[i].get()));
  }
}

void Bert::save_config(const std::filesystem::path& folder,
                       const std::vector<std::string>& class_names) const {
  BertOptions options = options_;
  Config config = config_of_options(options.describe());
  for (const auto& [ours, theirs] : renamed_keys(options.model_type)) {
    if (config.contains(ours)) config[theirs] = config[ours];
  }
  for (const auto& [ours, theirs] : renamed_keys(options.model_type)) config.erase(ours);
  if (!is_modern(options)) {
    for (const char* key : modern_keys) config.erase(key);
  }
  config["architectures"] = Config::array({names_of(options).classes + kind_});
  if (!is_standard())
    config["model_type"] = changed_layers_prefix + config["model_type"].get<std::string>();
  // A trainer may have put the classes in the order of the weights that it started from.
  std::vector<std::string> names = recorded_classes(metadata());
  if (!class_names.empty() && !std::ranges::is_permutation(names, class_names)) names = class_names;
  config.erase("num_labels");  // It is the length of id2label.
  while (std::ssize(names) < options_.num_labels)
    names.push_back(fmt::format("LABEL_{}", names.size()));
  names.resize(options_.num_labels);
  if (kind_.ends_with("Classification")) add_class_names(config, names);
  write_config(folder, config);
}

}  // namespace stretto::nn
