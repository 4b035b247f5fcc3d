#include <algorithm>

#include "architectures/sentence_files.h"
#include "builtin.h"
#include "core/check.h"
#include "core/text.h"
#include "nn/config_file.h"
#include "stretto/nn/bert.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

enum class BertHead : uint8_t { masked_tokens, classes, tags, embedding };

BertHead head_in(const std::filesystem::path& folder) {
  const std::string name = join(config_value(folder, "architectures"));
  if (name.ends_with("TokenClassification")) return BertHead::tags;
  if (name.ends_with("Classification")) return BertHead::classes;
  return name.ends_with("Model") || nn::is_file(folder / sentence_files[0])
             ? BertHead::embedding
             : BertHead::masked_tokens;
}

/// Its sizes may be left to the weights' folder, the tokenizer and the labels.
class BertArchitecture : public Architecture {
 public:
  explicit BertArchitecture(BertHead head) : head_(head) {}

  std::vector<Option> describe() override {
    std::vector<Option> all;
    for (const Option& option : options_.describe()) {
      const std::string& name = option.name();
      const bool is_for_classes = name == "num_labels" || name == "classifier_dropout";
      if (name == "pad_token_id" ||
          (is_for_classes && head_ != BertHead::classes && head_ != BertHead::tags))
        continue;
      if (name == "vocab_size") {
        all.emplace_back(name, vocab_size_, "By default the tokenizer's, or else 30522",
                         option.rules());
      } else if (name == "num_labels") {
        all.emplace_back(name, num_labels_, "By default the dataset's classes, or else 2",
                         option.rules());
      } else {
        all.push_back(option);
      }
    }
    if (head_ == BertHead::embedding)
      std::ranges::copy(pooling_.describe(), std::back_inserter(all));
    return all;
  }

  nn::ModelPtr make(const Context& context) const override {
    const nn::BertOptions sizes = resolved(context);
    switch (head_) {
      case BertHead::classes: return nn::bert_classification(sizes);
      case BertHead::tags: return nn::bert_tagging(sizes);
      case BertHead::embedding: return nn::bert_embedding(sizes, pooling_);
      case BertHead::masked_tokens: break;
    }
    return nn::bert_mlm(sizes);
  }

  std::string model_type() const override { return "bert"; }

  bool recognizes(const std::filesystem::path& folder) const override {
    std::string type = join(config_value(folder, "model_type"));
    if (type.starts_with(nn::changed_layers_prefix)) type.erase(0, type.find('-') + 1);
    return std::ranges::count(enum_names(nn::BertFamily()), type) > 0 && head_in(folder) == head_;
  }

  /// Only the dropout and the pooling are choices. `make` takes the sizes from the folder, whatever
  /// a recipe says.
  ModelConfig read_config(const std::filesystem::path& folder) override {
    nn::BertOptions saved = nn::read_bert_config(folder);
    OptionValues choices = values_of(saved.describe());
    std::erase_if(choices, [](const auto& entry) {
      return entry.first.find("dropout") == std::string::npos;
    });
    int64_t max_tokens = saved.max_position_embeddings - saved.first_position();
    if (head_ == BertHead::embedding) {
      SentenceConfig sentences = read_sentence_config(folder);
      choices.merge(values_of(sentences.pooling.describe()));
      max_tokens = std::min(max_tokens, sentences.max_tokens.value_or(max_tokens));
    }
    return {.options = choices,
            .head_options = {{"num_labels", {fmt::to_string(saved.num_labels)}}},
            .num_outputs = saved.num_labels,
            .max_tokens = max_tokens};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    const auto* bert = dynamic_cast<const nn::Bert*>(&model.network);
    if (bert == nullptr) return false;  // A method has replaced the whole model.
    bert->save_config(folder, model.class_names);
    if (head_ == BertHead::embedding)
      write_sentence_config(folder, pooling_, bert->options().hidden_size);
    return bert->is_standard();
  }

 private:
  nn::BertOptions resolved(const Context& context) const {
    nn::BertOptions result = options_;
    if (nn::has_config(context.model_folder)) {
      result = nn::read_bert_config(context.model_folder);
      result.hidden_dropout_prob = options_.hidden_dropout_prob;
      result.attention_probs_dropout_prob = options_.attention_probs_dropout_prob;
      result.classifier_dropout = options_.classifier_dropout;
    } else if (context.tokenizer) {
      result.vocab_size = vocab_size_.value_or(context.tokenizer->size());
      result.pad_token_id = context.tokenizer->special().pad;
    } else {
      result.vocab_size = vocab_size_.value_or(result.vocab_size);
    }
    if (context.tokenizer) {
      require<UsageError>(context.tokenizer->size() <= result.vocab_size,
                          "the vocabulary has {} tokens, but the model's vocab_size is {}",
                          context.tokenizer->size(), result.vocab_size);
    }
    result.num_labels = num_labels_.value_or(
        context.class_names.empty() ? result.num_labels : std::ssize(context.class_names));
    return result;
  }

  BertHead head_;
  std::optional<int64_t> vocab_size_;
  std::optional<int64_t> num_labels_;
  nn::BertOptions options_;
  nn::PoolingOptions pooling_;
};

template <BertHead Head>
struct BertWith : BertArchitecture {
  BertWith() : BertArchitecture(Head) {}
};

ComponentInfo of_bert(ComponentInfo info, const char* only_task = nullptr) {
  info.summary = fmt::format(
      "BERT, RoBERTa, DistilBERT or ModernBERT, {}. A config.json with the weights sets its sizes",
      info.summary);
  info.family = "bert";
  if (only_task != nullptr) info.tasks = {only_task};
  return info;
}

}  // namespace

void add_bert(Registry& registry) {
  registry.models.add<BertWith<BertHead::masked_tokens>>(
      of_bert({"bert_mlm", "to predict masked tokens", {"bert", "create_bert_mlm"}},
              "masked_language_modeling"));
  registry.models.add<BertWith<BertHead::classes>>(of_bert({"bert_classification",
                                                            "to classify or score a text or a pair",
                                                            {"create_bert_classification"}}));
  registry.models.add<BertWith<BertHead::tags>>(
      of_bert({"bert_tagging", "to tag each word"}, "tagging"));
  registry.models.add<BertWith<BertHead::embedding>>(
      of_bert({"bert_embedding", "to embed a text"}, "embedding"));
}

}  // namespace stretto::tasks
