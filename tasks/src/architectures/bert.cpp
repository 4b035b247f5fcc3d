#include "stretto/nn/bert.h"
#include "builtin.h"
#include "core/check.h"
#include "core/text.h"
#include "nn/folder_files.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

enum class BertHead : uint8_t { masked_tokens, classes };

/// Its sizes may be left to the weights' folder, the tokenizer and the labels.
template <BertHead Head>
class BertArchitecture : public Architecture {
 public:
  std::vector<Option> describe() override {
    std::vector<Option> all;
    for (const Option& option : options_.describe()) {
      const std::string& name = option.name();
      const bool is_for_classes = name == "num_labels" || name == "classifier_dropout";
      if (name == "pad_token_id" || (is_for_classes && Head != BertHead::classes)) continue;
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
    return all;
  }

  nn::ModelPtr make(const Context& context) const override {
    const nn::BertOptions sizes = resolved(context);
    return Head == BertHead::classes ? nn::bert_classification(sizes) : nn::bert_mlm(sizes);
  }

  std::string model_type() const override { return "bert"; }

  bool recognizes(const std::filesystem::path& folder) const override {
    const bool classifies = join(config_value(folder, "architectures")).ends_with("Classification");
    return Architecture::recognizes(folder) && classifies == (Head == BertHead::classes);
  }

  /// Only the dropout is a choice. `make` takes the sizes from the folder, whatever a recipe says.
  ModelConfig read_config(const std::filesystem::path& folder) override {
    nn::BertOptions saved = nn::read_bert_config(folder);
    OptionValues dropouts = values_of(saved.describe());
    std::erase_if(dropouts, [](const auto& entry) {
      return entry.first.find("dropout") == std::string::npos;
    });
    return {.options = dropouts,
            .head_options = {{"num_labels", {fmt::to_string(saved.num_labels)}}},
            .num_outputs = saved.num_labels,
            .max_tokens = saved.max_position_embeddings};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    const auto* bert = dynamic_cast<const nn::Bert*>(&model.network);
    if (bert == nullptr) return false;  // A method has replaced the whole model.
    bert->save_config(folder, model.class_names);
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

  std::optional<int64_t> vocab_size_;
  std::optional<int64_t> num_labels_;
  nn::BertOptions options_;
};

}  // namespace

void add_bert(Registry& registry) {
  registry.models.add<BertArchitecture<BertHead::masked_tokens>>(
      {"bert_mlm",
       "BERT, to predict masked tokens. A config.json with the weights sets its sizes",
       {"bert", "create_bert_mlm"}});
  registry.models.add<BertArchitecture<BertHead::classes>>(
      {"bert_classification",
       "BERT, to classify a text or a pair. A config.json with the weights sets its sizes",
       {"create_bert_classification"}});
}

}  // namespace stretto::tasks
