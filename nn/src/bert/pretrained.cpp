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

// The names in Hugging Face's model.safetensors.
namespace stretto::nn {
namespace {

std::string present_name(std::string name, const BertOptions& options) {
  if (name.starts_with("model.") && !is_modern(options))
    name.erase(0, name.find('.') + 1);  // Composer's wrapper.
  for (const char* part :
       {"embeddings.", "encoder.", "pooler.", "transformer.", "layers.", "final_norm."}) {
    if (name.starts_with(part)) name.insert(0, fmt::format("{}.", names_of(options).encoder));
  }
  for (const auto& [old, now] : {std::pair(".gamma", "weight"), {".beta", "bias"}}) {
    if (name.ends_with(old)) name.replace(name.rfind('.') + 1, std::string::npos, now);
  }
  return name;
}

bool is_constant(const std::string& name) {
  return name.ends_with(".position_ids") || name.ends_with(".alibi");
}

bool is_of_a_head(const std::string& name, const BertNames& names) {
  return std::ranges::any_of(names.heads, [&](const char* head) { return name.starts_with(head); });
}

/// A file may have a tied tensor under either name, or both. A copy that differs stays, unexpected.
void merge_tied(StateDict& weights, const std::string& name, const std::string& other_name) {
  const auto other = weights.find(other_name);
  if (other == weights.end() || name == other_name) return;
  const Tensor kept = weights.emplace(name, other->second).first->second;
  if (kept.shape() == other->second.shape() && all(kept == other->second).item<bool>())
    weights.erase(other);
}

}  // namespace

const BertNames& names_of(const BertOptions& options) {
  static const std::array<BertNames, 4> all{{{"Bert",
                                              "bert",
                                              "embeddings.word_embeddings",
                                              "encoder.layer",
                                              "cls.predictions.transform.dense",
                                              "cls.predictions.transform.LayerNorm",
                                              "cls.predictions.bias",
                                              "cls.predictions.decoder",
                                              "bert.pooler.dense",
                                              "classifier",
                                              {"cls.", "bert.pooler.", "classifier."}},
                                             {"Roberta",
                                              "roberta",
                                              "embeddings.word_embeddings",
                                              "encoder.layer",
                                              "lm_head.dense",
                                              "lm_head.layer_norm",
                                              "lm_head.bias",
                                              "lm_head.decoder",
                                              "classifier.dense",
                                              "classifier.out_proj",
                                              {"lm_head.", "roberta.pooler.", "classifier."}},
                                             {"DistilBert",
                                              "distilbert",
                                              "embeddings.word_embeddings",
                                              "transformer.layer",
                                              "vocab_transform",
                                              "vocab_layer_norm",
                                              "vocab_projector.bias",
                                              "vocab_projector",
                                              "pre_classifier",
                                              "classifier",
                                              {"vocab_", "pre_classifier.", "classifier."}},
                                             {"ModernBert",
                                              "model",
                                              "embeddings.tok_embeddings",
                                              "layers",
                                              "head.dense",
                                              "head.norm",
                                              "decoder.bias",
                                              "decoder",
                                              "head.",
                                              "classifier",
                                              {"head.", "decoder.", "classifier."}}}};
  return all.at(static_cast<size_t>(options.model_type));
}

StateDict BertEncoder::adapt_weights(StateDict weights) const {
  const std::string prefix = fmt::format("{}.", names_of(options_).encoder);
  StateDict adapted;
  for (auto& [given, value] : weights) {
    const std::string name = present_name(given, options_);
    if (is_constant(name) || is_of_a_head(name, names_of(options_))) continue;
    adapted.emplace(name.substr(name.starts_with(prefix) ? prefix.size() : 0), std::move(value));
  }
  return adapted;
}

StateDict Bert::adapt_weights(StateDict weights) const {
  const BertNames& names = names_of(options_);
  const std::string decoder = fmt::format("{}.weight", names.decoder);
  StateDict adapted;
  for (auto& [name, value] : weights)
    adapted.emplace(present_name(name, options_), std::move(value));
  merge_tied(adapted, fmt::format("{}.{}.weight", names.encoder, names.words), decoder);
  merge_tied(adapted, names.token_bias, fmt::format("{}.bias", names.decoder));
  const StateDict own = state_dict();
  std::erase_if(adapted, [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool is_untied = name == decoder && own.contains(names.token_bias);
    return !own.contains(name) && !is_untied && (is_constant(name) || is_of_a_head(name, names));
  });
  const auto positions = adapted.find("bert.embeddings.position_embeddings.weight");
  if (positions != adapted.end() && is_standard() && all(positions->second == 0).item<bool>())
    warn("the weights have no positions, as after training with ALiBi; apply_alibi to the model");
  // A model for another task has no pooler, which then starts afresh with the classifier.
  if (!head() || adapted.contains(head().value_or("") + "weight")) return adapted;
  for (const auto& [name, value] : own) {
    if (name.starts_with(names.pooler)) adapted.emplace(name, value);
  }
  return adapted;
}

bool Bert::is_standard() const {
  const std::vector<std::type_index> plain{
      typeid(BertEncoder),   typeid(BertLayer), typeid(ModernBertLayer),
      typeid(HeadTransform), typeid(Dropout),   typeid(Embedding),
      typeid(FeedForward),   typeid(LayerNorm), typeid(Linear)};
  return std::ranges::all_of(named_modules(), [&](const auto& entry) {
    const Module& module = *entry.second;
    if (typeid(module) == typeid(SelfAttention))
      return !static_cast<const SelfAttention&>(module).uses_alibi();
    return std::ranges::count(plain, std::type_index(typeid(module))) > 0;
  });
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
