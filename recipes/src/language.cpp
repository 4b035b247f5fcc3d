#include "language.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/out_of_memory.h"
#include "core/text.h"
#include "io/digests.h"
#include "io/uri.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/model_folder.h"

namespace stretto::recipes {
namespace {

bool has_file(const std::filesystem::path& folder, const char* name) {
  std::error_code ignored;
  return !folder.empty() && std::filesystem::is_regular_file(folder / name, ignored);
}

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

data::WordPiece tokenizer_for(const Settings& settings, const std::filesystem::path& model_folder,
                              bool may_learn) {
  const auto& [vocab, vocab_size, options] = settings.tokenizer;
  if (const auto& run = settings.inheritance.run_directory;
      !run.empty() && data::WordPiece::is_in(run))
    return data::WordPiece::load(run, options);
  if (!model_folder.empty() && data::WordPiece::is_in(model_folder)) {
    if (!vocab.empty()) inform("the vocabulary is that of the weights");
    return data::WordPiece::load(model_folder, options);
  }
  if (!vocab.empty()) return data::WordPiece::load(vocab, options);

  const std::string& weights = settings.trainer.load_path;
  if (has_file(model_folder, "config.json")) nn::read_bert_config(model_folder);  // It may say why.
  std::error_code ignored;
  require<UsageError>(
      weights.empty() || data::is_uri(weights) || std::filesystem::exists(weights, ignored),
      "{}: there are no weights at {}; load_path names a model's folder on the disk",
      settings.origin, weights);
  // A vocabulary learned from other text would fit the weights in size, and in nothing else.
  require<UsageError>(weights.empty(),
                      "{}: there is no tokenizer.json or vocab.txt beside {}; set tokenizer.vocab",
                      settings.origin, data::without_secrets(weights));
  const DatasetSettings& training = settings.train_dataset;
  if (!may_learn || !vocab_size || !training.component || !reads_text(training)) {
    fail<UsageError>(
        "{}: text needs a vocabulary; set tokenizer.vocab to a vocab.txt, or tokenizer.vocab_size "
        "to learn one",
        settings.origin);
  }
  data::WordPiece learned = while_doing(
      "learning a vocabulary from " + training.datadir,
      [&, make = training.component->make, size = *vocab_size] {
        return data::WordPiece::learn(*std::any_cast<data::DatasetPtr>(make(training.in({}))), size,
                                      settings.tokenizer.options);
      });
  inform("learned a vocabulary of {} tokens from the training text", learned.size());
  return learned;
}

class ModelFolderWriter : public Callback {
 public:
  ModelFolderWriter(data::WordPiece tokenizer, std::optional<int64_t> length)
      : tokenizer_(std::move(tokenizer)), length_(length) {}

  bool uses(Event event) const override { return event == Event::fit_start; }

  /// A vocabulary that is learned again from changed text would fit the weights in size alone.
  void persist(const StateArchive& archive) override {
    const std::string own = data::hex_digest("xxh64", join(tokenizer_.tokens(), "\n"));
    std::string saved = own;
    archive.keep("vocabulary", saved);
    require<UsageError>(saved == own,
                        "the run had another vocabulary; if its text has changed, set "
                        "tokenizer.vocab to the vocab.txt in its run directory");
  }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    if (state.run_directory.empty() || state.communicator->rank() != 0) return;
    tokenizer_.save(state.run_directory, length_);
    if (const auto* bert = dynamic_cast<const nn::Bert*>(state.model.get()))
      bert->save_config(state.run_directory, state.class_names);
  }

 private:
  data::WordPiece tokenizer_;
  std::optional<int64_t> length_;
};

}  // namespace

Context language_context(const Settings& settings, bool may_learn) {
  Context context{.crop_pct = settings.inheritance.crop_pct,
                  .model_folder = settings.weights ? settings.weights->folder() : ""};
  if (settings.reads_text())
    context.tokenizer = tokenizer_for(settings, context.model_folder, may_learn);
  return context;
}

void check_text_recipe(const Settings& settings) {
  if (!reads_text(settings.train_dataset)) return;
  const std::set<std::string> for_images{
      "colout", "cutmix", "cutout", "mixup", "progressive_resizing", "test_time_augmentation"};
  for (const Component& method : settings.algorithms) {
    const std::string& name = method.info.name;
    require<UsageError>(!for_images.contains(name), "{}: {} is for images, not text",
                        settings.origin, name);
    require<UsageError>(name != "label_smoothing" || settings.model.info.name != "bert_mlm",
                        "{}: label_smoothing is for classifiers, not bert_mlm", settings.origin);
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

std::vector<std::string> classes_of_bert(const std::filesystem::path& folder) {
  std::vector<std::string> names = nn::read_class_names(folder);
  if (!names.empty() || !nn::describes_model(folder)) return names;
  names.resize(nn::read_bert_config(folder).num_labels);
  for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("LABEL_{}", i);
  return names;
}

CallbackPtr model_folder_writer(const Settings& settings, const data::WordPiece& tokenizer) {
  std::optional<int64_t> length;
  if (const auto& dataset = settings.inference_dataset().component) {
    if (OptionValues values = values_of(dataset->options); values.contains("max_seq_len"))
      length = std::stoll(values["max_seq_len"].at(0));
  }
  return std::make_shared<ModelFolderWriter>(tokenizer, length);
}

}  // namespace stretto::recipes
