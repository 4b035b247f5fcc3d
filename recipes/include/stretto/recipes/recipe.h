#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "stretto/recipes/registry.h"
#include "stretto/tasks/predictor.h"

#pragma GCC visibility push(default)

namespace stretto::recipes {

/// Is told what a dataset would be, and the values of that dataset's options.
using DatasetMaker = std::function<data::DatasetPtr(const Context&, const tasks::OptionValues&)>;

struct RecipeOptions {
  std::vector<std::string> overrides{};            ///< Each "dotted.key=YAML value".
  std::optional<std::filesystem::path> datadir{};  ///< For all datasets.
  Registry registry = builtin_registry();
  /// Those that divide its batches; by default `launched_ranks()`.
  CommunicatorPtr communicator{};
  /// Gives the training data in place of any `train_dataset`, which still says how to prepare
  /// inputs.
  DatasetMaker make_train_dataset{};
};

/// Something to predict for.
struct Input {
  std::string value{};   ///< An image's path, or a text.
  std::string source{};  ///< For a text from a file: its name and the line.
  std::vector<std::pair<std::string, std::string>> cells{};  ///< Of a table's other columns.
  std::string fault{};                                       ///< Why its row cannot be used.
};
using VisitInput = std::function<void(Input)>;
/// Makes a dataset of the inputs' values, which reads each when it is asked for.
using InputPreparer = std::function<data::DatasetPtr(const std::vector<std::string>&)>;

struct Datasets {
  data::DatasetPtr training{};
  data::DatasetPtr validation{};  ///< Null without a `val_dataset`.
};

/// A run, as YAML describes it. Loading checks all of it, and throws a UsageError with the file and
/// the line of the first fault. So does each edit, and one that is refused changes nothing.
///
///     Recipe recipe = Recipe::load("classify_mnist_cpu");
///     recipe.set("max_duration", "1ep").set("optimizers.sgd.lr", 0.05).add_algorithm("blurpool");
///     Trainer trainer = recipe.trainer();
class Recipe {
 public:
  /// `source` is the path of a file of at most 1 MiB, or the name of a bundled recipe.
  static Recipe load(const std::string& source, const RecipeOptions& options = {});
  /// `origin` stands for the file's name in messages.
  static Recipe parse(const std::string& yaml, const std::string& origin = "recipe",
                      const RecipeOptions& options = {});

  /// That of a finished run, set to load the weights which it made, on the best device of this
  /// machine and without callbacks or loggers. Overrides come after all that.
  static Recipe of_run(const std::filesystem::path& run_directory,
                       const RecipeOptions& options = {});

  /// The same for any model folder, URI or name on the hub. Unless that is a run's, the recipe has
  /// only the model and the way to prepare its inputs.
  static Recipe of_model(const std::string& model, const RecipeOptions& options = {});

  // A key is a dotted path, as on the command line.

  Recipe& set(const std::string& key, const std::string& text);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Recipe& set(const std::string& key, Number value) {
    std::conditional_t<std::is_same_v<Number, bool>, bool,
                       std::conditional_t<std::is_integral_v<Number>, int64_t, double>>
        field = value;
    return set(key, Option(key, field, "").get().front());
  }
  /// For lists, whole components and "null".
  Recipe& set_yaml(const std::string& key, const std::string& yaml);
  /// If the recipe has one of that name, this replaces its options.
  Recipe& add_algorithm(const std::string& name, const std::string& yaml_options = "{}");
  /// For a recipe that gives no seed, in place of the one that was drawn.
  Recipe& set_default_seed(int64_t seed);
  /// Fills in what training takes from the folder at `load_path`, or from the checkpoint that it
  /// will resume. `for_training` does that too, but knows no run directory. Every rank must call
  /// it.
  Recipe& complete(const std::filesystem::path& run_directory = {});

  /// Whether it sets a top-level key, under any of its names, and does not leave that to its
  /// default.
  bool gives(const std::string& key) const;
  /// From the resolved recipe: a plain value's text, empty if it is unset; or else YAML.
  std::string get(const std::string& key) const;

  /// With every default filled in, the seed among them, so that it repeats the run. URLs lose their
  /// passwords and queries.
  std::string to_yaml() const;

  /// Seeds the calling thread, makes the components and opens the datasets.
  TrainerOptions for_training() const;
  /// The same, without the training data, the optimizer, saving and the loggers that keep a record.
  TrainerOptions for_evaluation() const;
  Trainer trainer() const { return Trainer(for_training()); }

  /// The recipe's optimizer, with its parameter groups, for a model that was made elsewhere.
  optim::OptimizerPtr optimizer_for(const nn::Module& model) const;
  /// The model, with its surgery and the weights at `load_path`. No dataset is opened.
  Predictor predictor() const;
  /// Writes `predictor()` as an ONNX model. It opens the data only if nothing else says what the
  /// inputs are like.
  void export_onnx(const std::filesystem::path& path) const;
  /// One batch of `inputs`, such as image files or texts, prepared as the validation data would be.
  Batch prepare(const std::vector<std::string>& inputs) const;
  /// The same, for one batch after another. It leaves truncated texts to its caller to count.
  InputPreparer preparer() const;
  /// Visits the images in a folder, the rows of a table or the lines of a file, one at a time; or
  /// else `argument` itself. `table` has options of data::TextFileOptions, over the dataset's.
  void for_each_input(const std::string& argument, const VisitInput& visit,
                      const tasks::OptionValues& table = {}) const;
  /// Opens them as training would.
  Datasets datasets() const;
  /// Makes `folder` a model folder. timm or transformers can load it, if it has the architecture.
  void save_model(Trainer& trainer, const std::filesystem::path& folder) const;
  /// That of the weights at `load_path`, or else the recipe's. Null, if it has no text.
  data::TokenizerPtr tokenizer() const;
  const Registry& registry() const;

  struct [[gnu::visibility("hidden")]] Settings;

 private:
  explicit Recipe(std::shared_ptr<Settings> settings) : settings_(std::move(settings)) {}

  std::shared_ptr<Settings> settings_;
};

std::vector<std::string> bundled_recipes();

}  // namespace stretto::recipes

#pragma GCC visibility pop
