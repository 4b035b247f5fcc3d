#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/records.h"
#include "language.h"
#include "mds_dataset.h"
#include "stretto/data/text.h"
#include "stretto/nn/bert.h"

namespace stretto::recipes {
namespace {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// A BERT whose sizes may be left to the weights' folder, the tokenizer and the labels.
struct BertSettings {
  bool classifies = false;
  std::optional<int64_t> vocab_size{};
  std::optional<int64_t> num_labels{};
  nn::BertOptions options{};

  std::vector<Option> describe() {
    std::vector<Option> all;
    for (const Option& option : options.describe()) {
      const std::string& name = option.name();
      if (name == "pad_token_id" ||
          (!classifies && (name == "num_labels" || name == "classifier_dropout")))
        continue;
      if (name == "vocab_size") {
        all.emplace_back(name, vocab_size, "By default the tokenizer's, or else 30522",
                         option.rules());
      } else if (name == "num_labels") {
        all.emplace_back(name, num_labels, "By default the dataset's classes, or else 2",
                         option.rules());
      } else {
        all.push_back(option);
      }
    }
    return all;
  }

  nn::BertOptions resolved(const Context& context) const {
    nn::BertOptions result = options;
    if (!context.model_folder.empty() && is_present(context.model_folder / "config.json")) {
      result = nn::read_bert_config(context.model_folder);
      // These are choices of training, and no part of the weights.
      result.hidden_dropout_prob = options.hidden_dropout_prob;
      result.attention_probs_dropout_prob = options.attention_probs_dropout_prob;
      result.classifier_dropout = options.classifier_dropout;
    } else if (context.tokenizer) {
      result.vocab_size = vocab_size.value_or(context.tokenizer->size());
      result.pad_token_id = context.tokenizer->special().pad;
    } else {
      result.vocab_size = vocab_size.value_or(result.vocab_size);
    }
    if (context.tokenizer) {
      require<UsageError>(context.tokenizer->size() <= result.vocab_size,
                          "the vocabulary has {} tokens, but the model's vocab_size is {}",
                          context.tokenizer->size(), result.vocab_size);
    }
    result.num_labels = num_labels.value_or(
        context.class_names.empty() ? result.num_labels : std::ssize(context.class_names));
    return result;
  }
};

/// "first [SEP] second" is a pair.
data::DatasetPtr texts_of_inputs(const std::vector<std::string>& inputs) {
  constexpr std::string_view separator = "[SEP]";
  std::vector<data::Text> texts;
  for (const std::string& input : inputs) {
    const size_t end = input.find(separator);
    texts.push_back({input.substr(0, end),
                     end == std::string::npos ? "" : input.substr(end + separator.size())});
  }
  return data::texts(std::move(texts));
}

template <class TaskOptions>
struct TextSettings {
  data::TextFileOptions files{};
  TaskOptions task{};
  StreamSettings streams{};

  std::vector<Option> describe_shared() { return joined(task.describe(), files.describe()); }
  std::vector<Option> describe() { return joined(describe_shared(), streams.describe()); }

  /// Without a stream's options, `datadir` may still hold shards.
  data::DatasetPtr open(const Context& context) const {
    if (context.is_unlabelled) {
      data::TextFileOptions all = files;
      all.columns.has_labels = false;
      all.val_fraction = 0;
      data::DatasetPtr texts = data::text_files(context.datadir, Split::test, all);
      // As in training, a classifier's file may be a table under any name, as a spreadsheet's
      // "Unicode text" is.
      const data::Text first = data::text_at(*texts, 0);
      const bool is_json = first.text.starts_with("{\"");
      if (!files.columns.has_labels || !first.is_running ||
          (!is_json && first.text.find('\t') == std::string::npos))
        return texts;
      all.format = is_json ? data::TextFormat::jsonl : data::TextFormat::tsv;
      return data::text_files(context.datadir, Split::test, all);
    }
    if (!streams.remote.empty() || !streams.local.empty())
      return data::mds_texts(streams.source(), files.columns);
    const std::filesystem::path root = expand_home(context.datadir);
    if (!is_present(root / "index.json") && !is_present(root / "train" / "index.json")) {
      data::TextFileOptions own = files;
      if (!context.shares_datadir) own.val_fraction = 0;
      if constexpr (requires { task.class_names; })
        own.class_names = task.class_names.empty() ? context.class_names : task.class_names;
      return data::text_files(root, context.split, own);
    }

    const char* split = context.split == Split::train ? "train" : "val";
    require<UsageError>(context.split == Split::train || is_present(root / split),
                        "{} has MDS shards, but no val folder; add one, or set val_dataset=null",
                        root.string());
    StreamSettings local = streams;
    local.local = {(is_present(root / split) ? root / split : root).string()};
    return data::mds_texts(local.source(), files.columns);
  }
};

template <class TaskOptions, class Make>
void add_text(Catalog<data::DatasetPtr>& datasets, ComponentInfo info,
              TextSettings<TaskOptions> defaults, const Make& make) {
  info.reads_inputs = info.reads_text = true;
  for (const Option& option : defaults.describe_shared())
    info.shared_options.push_back(option.name());
  datasets.add(
      info,
      [make](const TextSettings<TaskOptions>& settings, const Context& context) {
        if (!context.tokenizer) return settings.open(context);
        if (context.inputs.empty())
          return make(settings.open(context), *context.tokenizer, settings.task, context);
        return data::unlabelled_text(texts_of_inputs(context.inputs), *context.tokenizer,
                                     settings.task.max_seq_len);
      },
      defaults);
}

data::DatasetPtr with_masks(const data::DatasetPtr& texts, const data::WordPiece& tokenizer,
                            const data::MaskedTextOptions& options, const Context& /*context*/) {
  return data::masked_text(texts, tokenizer, options);
}

data::DatasetPtr with_labels(const data::DatasetPtr& texts, const data::WordPiece& tokenizer,
                             data::LabelledTextOptions options, const Context& context) {
  if (options.class_names.empty()) options.class_names = context.class_names;
  data::DatasetPtr dataset = data::labelled_text(texts, tokenizer, options);
  const std::vector<std::string> classes = dataset->class_names();
  require<UsageError>(classes.size() != 1, "every text has the label {}; check label_column",
                      classes.empty() ? "" : in_quotes(classes[0]));
  return dataset;
}

}  // namespace

void add_language_models(Catalog<nn::ModelPtr>& models) {
  models.add<BertSettings>(
      {"bert_mlm",
       "BERT, to predict masked tokens. A config.json with the weights sets its sizes",
       {"bert", "create_bert_mlm"}},
      [](const BertSettings& settings, const Context& context) {
        return nn::bert_mlm(settings.resolved(context));
      });
  models.add<BertSettings>(
      {"bert_classification",
       "BERT, to classify a text or a pair. A config.json with the weights sets its sizes",
       {"create_bert_classification"}},
      [](const BertSettings& settings, const Context& context) {
        return nn::bert_classification(settings.resolved(context));
      },
      {.classifies = true});
}

void add_text_datasets(Catalog<data::DatasetPtr>& datasets) {
  add_text<data::MaskedTextOptions>(
      datasets,
      {"masked_text", "Plain text, JSON Lines, CSV, TSV or MDS, with some tokens to be predicted"},
      {}, with_masks);
  add_text<data::LabelledTextOptions>(
      datasets, {"labelled_text", "JSON Lines, CSV, TSV or MDS, with a class for each text"},
      {.files = {.columns = {.has_labels = true}}}, with_labels);
}

}  // namespace stretto::recipes
