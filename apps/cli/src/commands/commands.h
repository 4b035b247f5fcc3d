#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "stretto/recipes/recipe.h"

// Each command returns what goes to standard output.
namespace stretto::recipes::commands {

using Print = std::function<void(const std::string&)>;

/// A run without a name gets one from the recipe's `source`.
/// With `ends_lean`, the checkpoints that it was not asked for go once the weights are saved.
std::string train(const std::string& program, Recipe recipe, const std::string& source,
                  const std::string& run_directory, bool ends_lean = false);
/// Of the weights at the recipe's load_path.
std::string eval(Recipe recipe);

/// For eval and predict: `source` may also be a run directory, which `weights` then is by default.
Recipe trained_recipe(const std::string& source, const RecipeOptions& options,
                      const std::string& weights);

struct PredictArguments {
  std::vector<std::string> inputs{};          ///< With any KEY=VALUE among them.
  std::vector<std::string> literal_inputs{};  ///< Those after "--".
  std::string classes{};
  std::optional<int64_t> top{};
  std::string output{};
  std::string masks{};
};

/// Prints each line when it is ready. An input that cannot be read is an error only after the
/// others.
void predict(const std::function<Recipe(const RecipeOptions&)>& make_recipe, RecipeOptions options,
             const PredictArguments& arguments, const Print& print);

struct BenchFlags {
  std::string device = "auto";
  std::string precision{};  ///< Empty for the device's default.
};

struct BenchStepOptions {
  std::string model{};
  int64_t batch_size = 0;
  int64_t steps = 10;
  int64_t warmup_steps = 2;
  int64_t image_size = 0;  ///< 0 for the model's usual one.
  int64_t seq_length = 128;
  double padding = 0;
  BenchFlags flags{};
  bool inference = false;
  bool blurpool = false;
  bool lora = false;
  bool capture_graphs = false;
  bool autotune = false;
  bool profile = false;
  bool count = false;
  std::string card = "h100";
  bool activation_checkpointing = false;
  // For a count.
  int64_t ranks = 1;
  int64_t zero_stage = 0;
  int64_t zero_replicas = 1;
};

/// Returns a line of JSON. A profile is printed before that.
std::string bench_step(const BenchStepOptions& options, const Registry& registry,
                       const Print& print);

struct BenchOpsOptions {
  std::string filter{};
  std::optional<double> tolerance{};
  bool has_plugins = false;
};

/// Prints each case when it is done. With custom kernels or cases, it checks and times those
/// instead.
void bench_ops(const BenchOpsOptions& options, const BenchFlags& flags, const Print& print);

/// `kind` and `name` may be empty. With `as_markdown`, the options of everything selected, as
/// tables.
std::string list(const Registry& registry, const std::string& kind, const std::string& name,
                 bool as_markdown);
/// One table of all the components of a kind.
std::string overview(const Registry& registry, const std::string& kind);

}  // namespace stretto::recipes::commands
