#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/held_out_limits.h"
#include "document.h"
#include "inheritance.h"
#include "recipes/device_choice.h"
#include "stretto/recipes/recipe.h"
#include "stretto/tasks/model_folder.h"

namespace stretto::recipes {

std::vector<Option> joined(std::vector<Option> first, const std::vector<Option>& second);

/// `train_dataset` or `val_dataset`: a component, and the keys that every dataset takes.
struct DatasetSettings {
  explicit DatasetSettings(bool for_training)
      : is_train(for_training), shuffle(for_training), drop_last(for_training) {}

  std::optional<Component> component;
  std::string datadir = "data";
  bool is_train;
  bool shuffle;
  bool drop_last;
  bool shares_datadir = true;
  /// Opening the dataset fills in those that it finds.
  std::shared_ptr<data::HeldOutLimits> limits = std::make_shared<data::HeldOutLimits>();

  /// The common keys, and then those of `dataset`.
  std::vector<Option> describe(const Component& dataset);
  /// `shared`, with this one's directory and split.
  Context in(Context shared) const;
};

struct TokenizerSettings {
  std::string type{};
  std::string vocab{};
  std::optional<int64_t> vocab_size{};
  Component format{};  ///< The one that `type` names, with its options.

  std::vector<Option> describe();
};

/// Parameters with an update rule or schedule of their own.
struct GroupSettings {
  std::vector<std::string> match{};
  std::optional<Component> optimizer{};
  std::vector<Component> schedulers{};
  std::string origin{};

  std::vector<Option> describe();
};

struct EvaluatorSettings {
  Evaluator evaluator{};  ///< Only what it describes.
  std::optional<int64_t> batch_size{};
  DatasetSettings dataset{false};
  std::vector<Component> metrics{};
  std::optional<Component> data_spec{};

  std::vector<Option> describe();
};

enum class Use : uint8_t { training, evaluation, prediction };

/// A recipe, checked and with its defaults filled in.
struct Recipe::Settings {
  Node source;  ///< As it was written, with its overrides, for edits to start from.
  std::string origin;
  RecipeOptions options;
  int64_t default_seed = 0;
  bool is_bundled = false;
  bool is_record = false;            ///< It is the config.yaml of a run,
  bool is_of_first_release = false;  ///< and that was of the first release.

  // See completion.h.
  std::optional<std::pair<Use, std::string>> completed_for;  ///< And for which load_path.
  Inheritance inheritance;
  std::optional<tasks::ModelFolder> weights;

  Component model;
  std::optional<Component> task;
  TokenizerSettings tokenizer;
  DatasetSettings train_dataset{true};
  DatasetSettings val_dataset{false};
  std::optional<Component> train_data_spec;
  std::optional<Component> eval_data_spec;
  std::vector<EvaluatorSettings> evaluators;
  Component optimizer;
  std::vector<GroupSettings> parameter_groups;
  std::vector<Component> schedulers;
  std::vector<Component> algorithms;
  std::vector<Component> callbacks;
  std::vector<Component> loggers;
  std::vector<Component> metrics;
  std::vector<Component> trace_handlers;
  data::LoaderOptions dataloader;
  TrainerOptions trainer{.load_progress_bar = true};  ///< Only those that are described.
  std::optional<bool> progress_bar;
  std::optional<int64_t> train_batch_size;
  std::optional<int64_t> eval_batch_size;
  data::Balance balance = data::Balance::none;
  std::vector<std::string> freeze;
  DeviceChoice device = DeviceChoice::automatic;

  CommunicatorPtr ranks() const;
  bool reads_text() const;
  /// The one that says how to prepare an input.
  const DatasetSettings& inference_dataset() const {
    return val_dataset.component ? val_dataset : train_dataset;
  }

  /// The top-level keys that hold plain values.
  std::vector<Option> describe();
  std::vector<Option> describe_dataloader();
};

using Settings = Recipe::Settings;

void read_settings(const Node& root, Settings& settings);
/// New settings from `root`, with the origin, options and inheritance of `earlier`.
std::shared_ptr<Settings> read_again(const Settings& earlier, const Node& root);
Node write_settings(Settings& settings);

TrainerOptions assemble_training(const Settings& settings);
TrainerOptions assemble_evaluation(const Settings& settings);
optim::OptimizerPtr make_optimizer(const Settings& settings, const nn::Module& model);
PredictorOptions assemble_predictor(const Settings& settings);
Datasets assemble_datasets(const Settings& settings);
/// See `Recipe::for_each_input`.
void expand_input(const Settings& settings, const std::string& argument, const OptionValues& table,
                  const VisitInput& visit);
InputPreparer assemble_preparer(const Settings& settings, bool is_for_many);

}  // namespace stretto::recipes
