#include "model_folder.h"

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/digests.h"
#include "nn/folder_files.h"
#include "nn/saved_weights.h"
#include "tasks/models.h"
#include "tasks/preprocessing.h"
#include "text_setup.h"

namespace stretto::recipes {
namespace {

OptionValues input_options(const Settings& settings) {
  const std::optional<Component>& dataset = settings.inference_dataset().component;
  return dataset ? values_of(dataset->options) : OptionValues();
}

std::optional<int64_t> row_length(const Settings& settings) {
  if (settings.model.info.is_language_model) return std::nullopt;  // Its context stays as it was.
  const std::vector<std::string> texts = input_options(settings)["max_seq_len"];
  return texts.empty() ? std::nullopt : std::optional<int64_t>(std::stoll(texts[0]));
}

/// How the recipe prepares an image to predict for, if a folder can say that.
std::optional<tasks::ImagePreprocessing> image_preprocessing(const Settings& settings) {
  const OptionValues values = input_options(settings);
  if (settings.eval_data_spec || !values.contains("crop_size")) return std::nullopt;
  return tasks::preprocessing_of(tasks::image_options_of(values, settings.inheritance.crop_pct));
}

/// Returns whether other programs can load the folder.
bool write_model_config(const Component& model, const std::optional<Component>& chosen_task,
                        const State& state, const std::optional<tasks::ImagePreprocessing>& images,
                        const std::filesystem::path& folder) {
  const tasks::TaskPtr task = tasks::task_of(*state.model);
  const bool names_outputs = !task || task->has_classes();
  const bool is_loadable = tasks::architecture_of(model).write_config(
      folder, {.network = tasks::network_of(*state.model),
               .class_names = names_outputs ? state.class_names : std::vector<std::string>(),
               .has_surgery = nn::records_surgery(state.model->metadata()),
               .images = images});
  if (chosen_task) tasks::write_problem_type(expand_home(folder), chosen_task->info.name);
  return is_loadable;
}

class ModelFolderWriter : public Callback {
 public:
  ModelFolderWriter(const Settings& settings, data::TokenizerPtr tokenizer)
      : model_(settings.model),
        task_(settings.task),
        tokenizer_(std::move(tokenizer)),
        length_(row_length(settings)),
        source_(settings.weights) {}

  bool uses(Event event) const override { return event == Event::fit_start; }

  /// A vocabulary that is learned again from changed text would fit the weights in size alone.
  void persist(const StateArchive& archive) override {
    const std::string own = data::hex_digest("xxh64", join(tokenizer_->tokens(), "\n"));
    std::string saved = own;
    archive.keep("vocabulary", saved);
    require<UsageError>(saved == own,
                        "the run had another vocabulary; if its text has changed, set "
                        "tokenizer.vocab to its run directory");
  }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    if (state.run_directory.empty() || state.communicator->rank() != 0) return;
    tokenizer_->save(expand_home(state.run_directory), length_);
    write_model_config(model_, task_, state, std::nullopt, state.run_directory);
    if (model_.info.is_language_model)
      tasks::write_generation_config(expand_home(state.run_directory),
                                     source_ ? source_->directory() : "", *tokenizer_);
  }

 private:
  Component model_;
  std::optional<Component> task_;
  data::TokenizerPtr tokenizer_;
  std::optional<int64_t> length_;
  std::optional<tasks::ModelFolder> source_;
};

}  // namespace

CallbackPtr model_folder_writer(const Settings& settings, const data::TokenizerPtr& tokenizer) {
  return std::make_shared<ModelFolderWriter>(settings, tokenizer);
}

void save_model_folder(const Settings& settings, Trainer& trainer,
                       const std::filesystem::path& folder) {
  const std::filesystem::path directory = std::filesystem::absolute(expand_home(folder));
  const std::filesystem::path weights = directory / nn::weights_file_names.back();
  const State& state = trainer.state();
  trainer.save_weights(weights);
  state.communicator->barrier();  // The others may have rows to send.
  if (state.communicator->rank() != 0) return;

  std::error_code error;
  if (settings.reads_text() &&
      !std::filesystem::equivalent(directory, expand_home(state.run_directory), error))
    context_for(settings, true).tokenizer->save(directory, row_length(settings));

  // Other programs look for the weights under a name of their own.
  const std::filesystem::path second_name = directory / nn::weights_file_names.front();
  if (!write_model_config(settings.model, settings.task, state, image_preprocessing(settings),
                          directory)) {
    std::filesystem::remove(second_name, error);
    return;
  }
  replace_atomically(second_name, [&](const std::filesystem::path& link) {
    std::filesystem::create_hard_link(weights, link, error);
    if (error) std::filesystem::copy_file(weights, link);
  });
}

}  // namespace stretto::recipes
