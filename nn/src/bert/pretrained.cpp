#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <typeindex>

#include "bert/parts.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "nn/config_file.h"
#include "nn/saved_weights.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/weights.h"

// Hugging Face's model folders: config.json, and the names in model.safetensors.
namespace stretto::nn {
namespace {

std::string changed_model_type() { return std::string(changed_layers_prefix) + "bert"; }

void check_architecture(const Config& config) {
  static constexpr std::array known{"BertModel", "BertForMaskedLM", "BertForPreTraining",
                                    "BertForSequenceClassification"};
  const Config listed = config.value("architectures", Config());
  const std::string type = config.value("model_type", "bert");
  for (const std::string& name :
       listed.is_null() ? std::vector<std::string>() : listed.get<std::vector<std::string>>()) {
    require<UsageError>(std::ranges::count(known, name) > 0,
                        "the architecture {} is not supported; Stretto has {}", in_quotes(name),
                        join({known.begin(), known.end()}));
  }
  require<UsageError>(type == "bert" || type == changed_model_type(),
                      "the model_type {} is not supported; Stretto has bert", in_quotes(type));
  require_values(config, {{"position_embedding_type", "absolute"},
                          {"is_decoder", false},
                          {"add_cross_attention", false},
                          {"tie_word_embeddings", true},
                          {"pruned_heads", Config::object()}});
  require_single_label(config);
  require<UsageError>(config.contains("hidden_size"), "it is not a BERT's: it has no hidden_size");
}

BertOptions options_from(const Config& config) {
  check_architecture(config);
  BertOptions options;
  if (config.contains("id2label")) options.num_labels = std::ssize(config["id2label"]);
  for (const Option& option : options.describe()) {
    const auto value = config.find(option.name());
    if (value == config.end() || value->is_null()) continue;
    try {
      require<UsageError>(value->is_primitive(), "expected a single value");
      const std::string text = value->is_string() ? value->get<std::string>() : value->dump();
      option.set({text == "gelu_pytorch_tanh" ? "gelu_new" : text == "swish" ? "silu" : text});
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", option.name(), error.what());
    }
  }
  return options;
}

std::string present_name(std::string name) {
  if (name.starts_with("model.")) name.erase(0, name.find('.') + 1);  // Composer's wrapper.
  for (const char* part : {"embeddings.", "encoder.", "pooler."}) {
    if (name.starts_with(part)) name.insert(0, "bert.");
  }
  for (const auto& [old, now] : {std::pair(".gamma", "weight"), {".beta", "bias"}}) {
    if (name.ends_with(old)) name.replace(name.rfind('.') + 1, std::string::npos, now);
  }
  return name;
}

bool is_constant(const std::string& name) {
  return name.ends_with(".position_ids") || name.ends_with(".alibi");
}

bool is_of_a_head(const std::string& name) {
  return name.starts_with("cls.") || name.starts_with("bert.pooler.") ||
         name.starts_with("classifier.");
}

/// A file may have a tied tensor under either name, or both. A copy that differs stays, unexpected.
void merge_tied(StateDict& weights, const std::string& name, const std::string& other_name) {
  const auto other = weights.find(other_name);
  if (other == weights.end()) return;
  const Tensor kept = weights.emplace(name, other->second).first->second;
  if (kept.shape() == other->second.shape() && all(kept == other->second).item<bool>())
    weights.erase(other);
}

}  // namespace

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
    if (key != "hidden_act" && key != "layer_norm_eps" && key != "num_attention_heads") continue;
    require<UsageError>(
        ours[i].get() == theirs[i].get(),
        "{} is {} in its config.json, but {} in the model; make the model from read_bert_config",
        key, join(theirs[i].get()), join(ours[i].get()));
  }
}

StateDict BertEncoder::adapt_weights(StateDict weights) const {
  constexpr std::string_view prefix = "bert.";
  StateDict adapted;
  for (auto& [given, value] : weights) {
    const std::string name = present_name(given);
    if (is_constant(name) || is_of_a_head(name)) continue;
    adapted.emplace(name.substr(name.starts_with(prefix) ? prefix.size() : 0), std::move(value));
  }
  return adapted;
}

StateDict Bert::adapt_weights(StateDict weights) const {
  StateDict adapted;
  for (auto& [name, value] : weights) adapted.emplace(present_name(name), std::move(value));
  merge_tied(adapted, "bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight");
  merge_tied(adapted, "cls.predictions.bias", "cls.predictions.decoder.bias");

  const StateDict own = state_dict();
  std::erase_if(adapted, [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool is_untied =
        name == "cls.predictions.decoder.weight" && own.contains("cls.predictions.bias");
    return !own.contains(name) && !is_untied && (is_constant(name) || is_of_a_head(name));
  });
  const auto positions = adapted.find("bert.embeddings.position_embeddings.weight");
  if (positions != adapted.end() && is_standard() && all(positions->second == 0).item<bool>())
    warn("the weights have no positions, as after training with ALiBi; apply_alibi to the model");
  // A masked language model has no pooler, which then starts afresh with the classifier.
  for (const char* name : {"bert.pooler.dense.weight", "bert.pooler.dense.bias"}) {
    if (own.contains(name) && !adapted.contains("classifier.weight"))
      adapted.emplace(name, own.at(name));
  }
  return adapted;
}

std::string Bert::task() const {
  if (!architecture_.ends_with("Classification")) return "masked_language_modeling";
  return options_.num_labels > 1 ? "classification" : "regression";
}

bool Bert::is_standard() const {
  const std::vector<std::type_index> plain{
      typeid(BertEncoder), typeid(BertLayer), typeid(Dropout), typeid(Embedding),
      typeid(FeedForward), typeid(LayerNorm), typeid(Linear)};
  return std::ranges::all_of(named_modules(), [&](const auto& entry) {
    const Module& module = *entry.second;
    if (typeid(module) == typeid(SelfAttention))
      return !static_cast<const SelfAttention&>(module).uses_alibi();
    return std::ranges::count(plain, std::type_index(typeid(module))) > 0;
  });
}

void Bert::save_config(const std::filesystem::path& folder,
                       const std::vector<std::string>& class_names) const {
  BertOptions options = options_;
  Config config = config_of_options(options.describe());
  config["architectures"] = Config::array({architecture_});
  config["model_type"] = is_standard() ? "bert" : changed_model_type();
  // A trainer may have put the classes in the order of the weights that it started from.
  std::vector<std::string> names = recorded_classes(metadata());
  if (!class_names.empty() && !std::ranges::is_permutation(names, class_names)) names = class_names;
  config.erase("num_labels");  // It is the length of id2label.
  while (std::ssize(names) < options_.num_labels)
    names.push_back(fmt::format("LABEL_{}", names.size()));
  names.resize(options_.num_labels);
  if (architecture_.ends_with("Classification")) add_class_names(config, names);
  write_config(folder, config);
}

void Bert::save_pretrained(const std::filesystem::path& folder,
                           const std::vector<std::string>& class_names) const {
  require<UsageError>(is_standard(),
                      "save_pretrained: surgery has given the model layers that transformers does "
                      "not have; a Trainer's save_weights keeps them");
  save_config(folder, class_names);
  save_weights(*this, expand_home(folder) / "model.safetensors");
}

}  // namespace stretto::nn
