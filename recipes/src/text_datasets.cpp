#include <algorithm>

#include "builtin_datasets.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/packing.h"
#include "mds_dataset.h"
#include "settings.h"
#include "stretto/data/conversations.h"
#include "stretto/data/text.h"
#include "tasks/preprocessing.h"

namespace stretto::recipes {
namespace {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

data::TextFileOptions files_for(data::TextFileOptions files, const Context& context) {
  if (!context.shares_datadir) files.val_fraction = 0;
  return files;
}

template <class RowOptions>
struct TextSettings {
  data::TextFileOptions files{};
  RowOptions rows{};
  StreamSettings streams{};

  std::vector<Option> describe_shared() { return joined(rows.describe(), files.describe()); }
  std::vector<Option> describe() { return joined(describe_shared(), streams.describe()); }

  data::DatasetPtr open(const Context& context) const {
    if (const std::optional<data::StreamingOptions> source = shards(context))
      return data::mds_texts(*source, files.columns);
    if constexpr (requires { rows.class_names; }) {
      data::TextFileOptions own = files_for(files, context);
      own.columns.label_kind = label_kind(context);
      own.class_names = rows.class_names.empty() ? context.class_names : rows.class_names;
      return data::text_files(context.datadir, context.split, own);
    }
    return data::text_files(context.datadir, context.split, files_for(files, context));
  }

  data::LabelKind label_kind(const Context& context) const {
    return files.columns.label_kind == data::LabelKind::tags ? data::LabelKind::tags
                                                             : context.label_kind;
  }

  /// Without a stream's options, `datadir` may still hold shards.
  std::optional<data::StreamingOptions> shards(const Context& context) const {
    if (!streams.remote.empty() || !streams.local.empty()) return streams.source();
    const std::filesystem::path root = expand_home(context.datadir);
    if (!is_present(root / "index.json") && !is_present(root / "train" / "index.json"))
      return std::nullopt;
    const char* split = context.split == Split::train ? "train" : "val";
    require<UsageError>(context.split == Split::train || is_present(root / split),
                        "{} has MDS shards, but no val folder; add one, or set val_dataset=null",
                        root.string());
    StreamSettings local = streams;
    local.local = {(is_present(root / split) ? root / split : root).string()};
    return local.source();
  }
};

struct ConversationSettings {
  data::TextFileOptions files{};
  data::ConversationOptions rows{};

  std::vector<Option> describe() {
    std::vector<Option> all = joined(rows.describe(), files.describe());
    std::erase_if(all, [](const Option& option) { return option.name() == "label_column"; });
    return all;
  }
};

ComponentInfo of_language_data(const char* name, const char* summary,
                               const std::vector<Option>& shared) {
  ComponentInfo info{.name = name, .summary = summary, .reads_text = true, .packs_texts = true};
  for (const Option& option : shared) info.shared_options.push_back(option.name());
  return info;
}

data::DatasetPtr open_conversations(const ConversationSettings& settings, const Context& context) {
  require<UsageError>(context.tokenizer != nullptr,
                      "conversations need a model's tokenizer; set load_path, or tokenizer.vocab");
  const std::vector<data::Conversation> all =
      data::read_conversations(context.datadir, context.split, files_for(settings.files, context));
  const auto rows = std::make_shared<data::ConversationRows>(all, context.tokenizer, settings.rows);
  inform("{} conversations in {} rows for {}", all.size(), rows->size(),
         context.split == Split::train ? "training" : "evaluation");
  return rows;
}

data::DatasetPtr open_packed_text(const TextSettings<data::PackedTextOptions>& settings,
                                  const Context& context) {
  const std::optional<data::StreamingOptions> shards = settings.shards(context);
  if (shards && data::StreamingDataset(*shards).record(0).find(data::tokens_column) != nullptr) {
    require<UsageError>(
        context.tokenizer != nullptr,
        "the shards hold tokens; set tokenizer.vocab to the tokenizer that made them");
    return data::mds_tokens(*shards, settings.rows);
  }
  const data::DatasetPtr texts =
      shards ? data::mds_texts(*shards, settings.files.columns)
             : data::documents(context.datadir, context.split, files_for(settings.files, context));
  return context.tokenizer ? data::packed_text(texts, context.tokenizer, settings.rows) : texts;
}

template <class RowOptions, class Make>
void add_text(Catalog<data::DatasetPtr>& datasets, ComponentInfo info,
              TextSettings<RowOptions> defaults, const Make& make) {
  info.reads_inputs = info.reads_text = true;
  for (const Option& option : defaults.describe_shared())
    info.shared_options.push_back(option.name());
  datasets.add(
      info,
      [make](const TextSettings<RowOptions>& settings, const Context& context) {
        if (!context.tokenizer) return settings.open(context);
        Context own = context;
        own.label_kind = settings.label_kind(context);
        if (context.inputs.empty())
          return make(settings.open(context), context.tokenizer, settings.rows, own);
        const bool takes_pairs =
            !settings.files.columns.needs_pair && own.label_kind != data::LabelKind::tags;
        return data::unlabelled_text(tasks::texts_of_inputs(context.inputs, takes_pairs),
                                     context.tokenizer, settings.rows.max_seq_len,
                                     context.is_one_of_many);
      },
      defaults);
}

data::DatasetPtr with_masks(const data::DatasetPtr& texts, const data::TokenizerPtr& tokenizer,
                            const data::MaskedTextOptions& options, const Context& /*context*/) {
  return data::masked_text(texts, tokenizer, options);
}

data::DatasetPtr with_labels(const data::DatasetPtr& texts, const data::TokenizerPtr& tokenizer,
                             data::LabelledTextOptions options, const Context& context) {
  if (options.class_names.empty()) options.class_names = context.class_names;
  options.label_kind = context.label_kind;
  data::DatasetPtr dataset = data::labelled_text(texts, tokenizer, options);
  const std::vector<std::string> classes = dataset->class_names();
  require<UsageError>(classes.size() != 1 || context.label_kind == data::LabelKind::classes,
                      "every text has the label {}; check label_column",
                      classes.empty() ? "" : in_quotes(classes[0]));
  return dataset;
}

struct PairOptions {
  int64_t max_seq_len = 128;

  std::vector<Option> describe() {
    return {{"max_seq_len", max_seq_len, "Tokens of each text", {Range::between(4, 1 << 17)}}};
  }
};

data::DatasetPtr with_pairs(const data::DatasetPtr& texts, const data::TokenizerPtr& tokenizer,
                            const PairOptions& options, const Context& /*context*/) {
  return data::text_pairs(texts, tokenizer, options.max_seq_len);
}

}  // namespace

void add_text_datasets(Catalog<data::DatasetPtr>& datasets) {
  add_text<data::MaskedTextOptions>(
      datasets,
      {.name = "masked_text",
       .summary = "Plain text, JSON Lines, CSV, TSV or MDS, with some tokens to be predicted",
       .packs_texts = true},
      {}, with_masks);
  add_text<data::LabelledTextOptions>(
      datasets,
      {"labelled_text",
       "JSON Lines, CSV, TSV or MDS, with a class for each text, or as the task says"},
      {.files = {.columns = {.has_labels = true}}}, with_labels);
  add_text<data::LabelledTextOptions>(
      datasets, {"tagged_text", "JSON Lines, CSV, TSV or CoNLL's format, with a tag for each word"},
      {.files = {.columns = {.has_labels = true, .label_kind = data::LabelKind::tags}}},
      with_labels);
  add_text<PairOptions>(
      datasets, {"text_pairs", "JSON Lines, CSV or TSV, with two texts that belong together"},
      {.files = {.columns = {.needs_pair = true}}}, with_pairs);
  datasets.add<TextSettings<data::PackedTextOptions>>(
      of_language_data(
          "packed_text",
          "Plain text, JSON Lines or MDS, in full rows with the next tokens as targets",
          TextSettings<data::PackedTextOptions>().describe_shared()),
      open_packed_text);
  datasets.add<ConversationSettings>(
      of_language_data(
          "conversations",
          "Messages, prompts with completions, or preference pairs, with the answers as targets",
          ConversationSettings().describe()),
      open_conversations);
}

}  // namespace stretto::recipes
