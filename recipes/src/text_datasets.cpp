#include <algorithm>

#include "builtin_datasets.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "mds_dataset.h"
#include "settings.h"
#include "stretto/data/text.h"
#include "tasks/preprocessing.h"

namespace stretto::recipes {
namespace {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

template <class RowOptions>
struct TextSettings {
  data::TextFileOptions files{};
  RowOptions rows{};
  StreamSettings streams{};

  std::vector<Option> describe_shared() { return joined(rows.describe(), files.describe()); }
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
      if constexpr (requires { rows.class_names; })
        own.class_names = rows.class_names.empty() ? context.class_names : rows.class_names;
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
        if (context.inputs.empty())
          return make(settings.open(context), context.tokenizer, settings.rows, context);
        return data::unlabelled_text(tasks::texts_of_inputs(context.inputs), context.tokenizer,
                                     settings.rows.max_seq_len);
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
  data::DatasetPtr dataset = data::labelled_text(texts, tokenizer, options);
  const std::vector<std::string> classes = dataset->class_names();
  require<UsageError>(classes.size() != 1, "every text has the label {}; check label_column",
                      classes.empty() ? "" : in_quotes(classes[0]));
  return dataset;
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
      datasets, {"labelled_text", "JSON Lines, CSV, TSV or MDS, with a class for each text"},
      {.files = {.columns = {.has_labels = true}}}, with_labels);
}

}  // namespace stretto::recipes
