#include "text_setup.h"

#include <algorithm>

#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/text.h"
#include "io/hub.h"
#include "io/uri.h"
#include "nn/folder_files.h"
#include "tasks/models.h"

namespace stretto::recipes {
namespace {

bool reads_text(const DatasetSettings& dataset) {
  return dataset.component && dataset.component->info.reads_text;
}

bool is_streamed(const DatasetSettings& dataset) {
  return dataset.component &&
         std::ranges::any_of(dataset.component->options, [](const Option& option) {
           return (option.name() == "remote" || option.name() == "local") &&
                  !join(option.get()).empty();
         });
}

/// The tokenizer in a folder, or null. The recipe's options apply if it is of the recipe's type.
data::TokenizerPtr tokenizer_in(const Settings& settings, const std::filesystem::path& folder) {
  const std::optional<Component> found =
      tasks::tokenizer_format_in(folder, settings.options.registry);
  if (!found) return nullptr;
  const Component& given = settings.tokenizer.format;
  return make<data::TokenizerFormatPtr>(found->info.name == given.info.name ? given : *found)
      ->load(folder);
}

/// A vocabulary that was learned from other text would fit the weights in size, and in nothing
/// else.
[[noreturn]] void refuse_weights_without_tokenizer(const Settings& settings,
                                                   const std::filesystem::path& folder) {
  // If the folder is of another architecture, this says so.
  if (nn::has_config(folder)) tasks::architecture_of(settings.model).read_config(folder);
  const std::string& weights = settings.trainer.load_path;
  std::error_code ignored;
  require<UsageError>(data::is_uri(weights) || std::filesystem::exists(weights, ignored),
                      "{}: there are no weights at {}; load_path names a model's folder, or a "
                      "model on the hub such as google-bert/bert-base-uncased",
                      settings.origin, weights);
  fail<UsageError>("{}: there is no tokenizer beside {}; set tokenizer.vocab", settings.origin,
                   data::without_secrets(weights));
}

/// The first there is: that of the resumed run, of the weights, of the recipe, or a learned one.
data::TokenizerPtr tokenizer_for(const Settings& settings,
                                 const std::filesystem::path& model_folder, bool may_learn) {
  const auto& [type, vocab, vocab_size, component] = settings.tokenizer;
  if (auto resumed = tokenizer_in(settings, settings.inheritance.run_directory)) return resumed;
  if (auto saved =
          tokenizer_in(settings, settings.weights ? settings.weights->tokenizer_directory() : "")) {
    if (!vocab.empty()) inform("the vocabulary is that of the weights");
    return saved;
  }
  require<UsageError>(!type.empty(), "{}: the registry has no tokenizer", settings.origin);
  const auto format = make<data::TokenizerFormatPtr>(component);
  if (!vocab.empty()) {
    const data::TokenizerPtr found = tokenizer_in(
        settings, data::names_hub_model(vocab)
                      ? tasks::ModelFolder(vocab, settings.options.registry).directory()
                      : std::filesystem::path(vocab));
    return found ? found : format->load(vocab);
  }
  if (!settings.trainer.load_path.empty()) refuse_weights_without_tokenizer(settings, model_folder);

  const DatasetSettings& training = settings.train_dataset;
  if (!may_learn || !vocab_size || !training.component || !reads_text(training)) {
    fail<UsageError>(
        "{}: text needs a vocabulary; set tokenizer.vocab to a tokenizer's files, or "
        "tokenizer.vocab_size to learn one",
        settings.origin);
  }
  data::TokenizerPtr learned =
      while_doing("learning a vocabulary from " + training.datadir,
                  [&, &dataset = *training.component, size = *vocab_size] {
                    return format->learn(*make<data::DatasetPtr>(dataset, training.in({})), size);
                  });
  inform("learned a vocabulary of {} tokens from the training text", learned->size());
  return learned;
}

}  // namespace

Context context_for(const Settings& settings, bool may_learn) {
  Context context{.crop_pct = settings.inheritance.crop_pct,
                  .model_folder = settings.weights ? settings.weights->directory() : ""};
  if (settings.task) context.label_kind = make<tasks::TaskPtr>(*settings.task)->label_kind();
  if (settings.reads_text())
    context.tokenizer = tokenizer_for(settings, context.model_folder, may_learn);
  return context;
}

void check_text_recipe(const Settings& settings) {
  if (!reads_text(settings.train_dataset)) return;
  for (const Component& method : settings.algorithms) {
    require<UsageError>(!method.info.needs_images, "{}: {} is for images, not text",
                        settings.origin, method.info.name);
  }
  const DatasetSettings& validation = settings.val_dataset;
  require<UsageError>(!is_streamed(settings.train_dataset) || !reads_text(validation) ||
                          is_streamed(validation) ||
                          std::filesystem::absolute(validation.datadir) !=
                              std::filesystem::absolute(DatasetSettings(false).datadir),
                      "{}: train_dataset is streamed, so give val_dataset a remote, a local or a "
                      "datadir too; or set val_dataset=null",
                      settings.origin);
}

}  // namespace stretto::recipes
