#include "language.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "stores/names.h"
#include "stretto/nn/bert.h"
#include "support/check.h"
#include "support/digests.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto::recipes {
namespace {

bool has_file(const std::filesystem::path& folder, const char* name) {
  std::error_code ignored;
  return !folder.empty() && std::filesystem::is_regular_file(folder / name, ignored);
}

/// The weights' own folder, or the run directory that a checkpoint lies in.
std::filesystem::path model_folder_of(const std::filesystem::path& weights) {
  std::error_code ignored;
  if (weights.empty() || !std::filesystem::exists(weights, ignored)) return {};
  std::filesystem::path own =
      std::filesystem::is_directory(weights, ignored) ? weights : weights.parent_path();
  if (has_file(own, "config.json") || has_file(own, "vocab.txt")) return own;
  return own != weights && has_file(own.parent_path(), "config.yaml") ? own.parent_path() : "";
}

/// Empty if there is none to be read.
nlohmann::json config_in(const std::filesystem::path& folder) try {
  const auto config = nlohmann::json::parse(read_file(folder / "config.json", int64_t{64} << 20));
  return config.is_object() ? config : nlohmann::json::object();
} catch (const std::exception&) {
  return nlohmann::json::object();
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
  if (has_file(model_folder, "vocab.txt")) {
    if (!vocab.empty())
      inform("the vocabulary is that of the weights, in {}", model_folder.string());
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
  require<UsageError>(weights.empty(), "{}: there is no vocab.txt beside {}; set tokenizer.vocab",
                      settings.origin, weights);
  const DatasetSettings& training = settings.train_dataset;
  if (!may_learn || !vocab_size || !training.component || !reads_text(training)) {
    fail<UsageError>(
        "{}: text needs a vocabulary; set tokenizer.vocab to a vocab.txt, or tokenizer.vocab_size "
        "to learn one",
        settings.origin);
  }
  const auto texts = std::any_cast<data::DatasetPtr>(training.component->make(training.in({})));
  data::WordPiece learned = data::WordPiece::learn(*texts, *vocab_size, options);
  inform("learned a vocabulary of {} tokens from the training text", learned.size());
  return learned;
}

class ModelFolderWriter : public Callback {
 public:
  explicit ModelFolderWriter(data::WordPiece tokenizer) : tokenizer_(std::move(tokenizer)) {}

  bool uses(Event event) const override {
    return event == Event::init || event == Event::fit_start;
  }

  /// A vocabulary that is learned again from changed text would fit the weights in size alone.
  void persist(const StateArchive& archive) override {
    const std::string own = data::hex_digest("xxh64", join(tokenizer_.tokens(), "\n"));
    std::string saved = own;
    archive.keep("vocabulary", saved);
    require<UsageError>(saved == own,
                        "the run had another vocabulary; if its text has changed, set "
                        "tokenizer.vocab to the vocab.txt in its run directory");
  }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (state.run_directory.empty() || state.communicator->rank() != 0) return;
    if (event == Event::init) return warn_of_other_vocabulary(state.run_directory);
    tokenizer_.save(state.run_directory);
    if (const auto* bert = dynamic_cast<const nn::Bert*>(state.model.get()))
      bert->save_config(state.run_directory, state.class_names);
  }

 private:
  /// With one of another size, the weights fail to load before `persist` can say why.
  void warn_of_other_vocabulary(const std::filesystem::path& run) const {
    if (has_file(run, "config.yaml") && has_file(run, "vocab.txt") &&
        data::WordPiece::load(run).size() != tokenizer_.size())
      warn("the vocabulary has changed; to go on with the run's own, add tokenizer.vocab={}",
           (run / "vocab.txt").string());
  }

  data::WordPiece tokenizer_;
};

}  // namespace

Context language_context(const Settings& settings, bool may_learn) {
  Context context{.model_folder = model_folder_of(settings.trainer.load_path)};
  if (reads_text(settings.train_dataset) || reads_text(settings.val_dataset) ||
      std::ranges::any_of(settings.evaluators, reads_text, &EvaluatorSettings::dataset)) {
    context.tokenizer = tokenizer_for(settings, context.model_folder, may_learn);
  }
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

bool may_be_copy_of(const std::filesystem::path& original, const std::filesystem::path& path) {
  const auto name_of = [](const std::filesystem::path& one) {
    return (one / "").parent_path().filename();
  };
  std::error_code ignored;
  if (name_of(original) != name_of(path)) return false;
  if (std::filesystem::is_directory(original, ignored))
    return std::filesystem::equivalent(original, path, ignored);
  return !std::filesystem::exists(original, ignored) ||
         std::filesystem::file_size(original, ignored) == std::filesystem::file_size(path, ignored);
}

bool holds_changed_model(const std::filesystem::path& folder) {
  return !folder.empty() && config_in(folder).value("model_type", nlohmann::json("bert")) != "bert";
}

std::vector<std::string> classes_in_folder(const std::filesystem::path& folder) try {
  const auto config = config_in(folder);
  if (config.contains("label_names")) return config["label_names"].get<std::vector<std::string>>();
  std::vector<std::string> names(config.at("id2label").size());
  for (size_t i = 0; i < names.size(); ++i)
    names[i] = config["id2label"].at(std::to_string(i)).get<std::string>();
  return names;
} catch (const std::exception&) {
  return {};
}

CallbackPtr model_folder_writer(const data::WordPiece& tokenizer) {
  return std::make_shared<ModelFolderWriter>(tokenizer);
}

void finish_model_folder(const State& state, const std::filesystem::path& weights) {
  const auto* bert = dynamic_cast<const nn::Bert*>(state.model.get());
  if (bert == nullptr || !bert->is_standard()) return;
  replace_atomically(weights.parent_path() / "model.safetensors",
                     [&](const std::filesystem::path& link) {
                       std::error_code error;
                       std::filesystem::create_hard_link(weights, link, error);
                       if (error) std::filesystem::copy_file(weights, link);
                     });
}

}  // namespace stretto::recipes
