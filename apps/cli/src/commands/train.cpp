#include "commands/commands.h"

#include <algorithm>
#include <cmath>
#include "commands/json_line.h"
#include "commands/kernel_usage.h"
#include "commands/same_recipe.h"
#include "commands/signals.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/files.h"
#include "core/text.h"
#include "io/uri.h"
#include "recipes/run_directory.h"
#include "report/review.h"
#include "stretto/autograd/shaping.h"
#include "stretto/cli/report.h"
#include "stretto/distributed/sharding.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/ranks.h"
#include "stretto/trainer/callbacks.h"
#include "tasks/yaml.h"

namespace stretto::recipes::commands {
namespace {

Json nested_lists(const Tensor& table) {
  if (table.dim() == 0)
    return is_floating(table.dtype()) ? Json(table.item()) : Json(table.item<int64_t>());
  Json rows = Json::array();
  for (int64_t row = 0; row < table.size(0); ++row)
    rows.push_back(nested_lists(select(table, 0, row)));
  return rows;
}

/// Those of the weights that the state ends with.
std::string with_results(Json result, const State& state) {
  if (state.best)
    result["best"] = {
        {"metric", state.best->metric}, {"score", state.best->score}, {"batch", state.best->batch}};
  for (const auto& [label, values] : state.best ? state.best->eval_metrics : state.eval_metrics) {
    for (const auto& [name, value] : values) {
      require(std::isfinite(value), "the final {}/{} is {}; the model may have diverged", label,
              name, value);
      result[fmt::format("metrics/{}/{}", label, name)] = value;
    }
  }
  for (const auto& [label, tables] : state.best ? state.best->eval_tables : state.eval_tables) {
    for (const auto& [name, table] : tables)
      result[fmt::format("metrics/{}/{}", label, name)] = nested_lists(table);
  }
  return json_line(result);
}

/// A recipe that says nothing of checkpoints still gets enough of them to survive a kill.
void save_by_default(Recipe& recipe) {
  if (!recipe.get("save_folder").empty()) return;
  if (!recipe.gives("save_interval") && !recipe.gives("save_num_checkpoints_to_keep"))
    recipe.set("save_num_checkpoints_to_keep", 2);
  recipe.set("save_folder", "checkpoints");
}

/// In each batch's own row. `lr_monitor` logs after the batch, as Composer's does.
CallbackPtr rate_logger() {
  return on_event(Event::after_train_batch,
                  [monitor = callbacks::lr_monitor()](State& state, Logger& logger) {
                    monitor->run_event(Event::batch_end, state, logger);
                  });
}

/// The run has succeeded, whatever has been done to its log.
void write_report_of(const std::filesystem::path& run, const Recipe& recipe, const State& state) {
  try {
    // That loads the whole model.
    if (std::ranges::none_of(state.model->parameters(), distributed::is_sharded))
      write_review(run, recipe, state);
  } catch (const Error& error) {
    warn("the report shows no mistakes: {}", error.what());
  }
  try {
    write_report({run}, run / "report.html");
  } catch (const Error& error) {
    warn("there is no report: {}", error.what());
  }
}

void say_what_is_where(const std::string& program, const std::filesystem::path& run,
                       const Recipe& recipe) {
  const std::string name = yaml::parse_document(recipe.get("model"), "model").children.at(0).key;
  const bool generates =
      recipe.registry().models.find(name).value_or(Component()).info.is_language_model;
  inform("report:  {}\nweights: {}\nuse:     {} {} -m {} {}", (run / "report.html").string(),
         (run / RunDirectory::weights_name).string(), program, generates ? "generate" : "predict",
         shell_word(run.string()), generates ? "PROMPT" : "INPUT...");
}

std::string how_to_go_on(const Recipe& recipe, const State& state) {
  if (recipe.get("save_weights_only") == "true" ||
      recipe.get("save_num_checkpoints_to_keep") == "0") {
    return "start a run with load_path=" + shell_word(state.last_checkpoint.string());
  }
  return fmt::format("add: --run-dir {} autoresume=true", shell_word(state.run_directory.string()));
}

}  // namespace

std::string train(const std::string& program, Recipe recipe, const std::string& source,
                  const std::string& run_directory, bool ends_lean) {
  SignalWatch signals;  // It outlasts the loggers, which may take a while to close.
  Communicator& ranks = *launched_ranks();
  const bool autoresume = recipe.get("autoresume") == "true";
  std::optional<RunDirectory> directory;  // The first rank keeps it.
  if (ranks.rank() == 0) {
    directory.emplace(run_directory, recipe.get("run_name"), source, autoresume);
    set_default_seed(recipe, directory->recorded("seed"));
  }
  require_same_recipe(ranks, recipe);
  ends_lean = ends_lean && recipe.get("save_folder").empty() && !recipe.gives("save_interval") &&
              !recipe.gives("save_num_checkpoints_to_keep");
  if (ends_lean) recipe.set("save_num_checkpoints_to_keep", 1);
  save_by_default(recipe);

  const std::string path = of_rank(ranks, 0, directory ? directory->path().string() : "");
  require_same_recipe(ranks, recipe.complete(path));
  TrainerOptions trainer_options = recipe.for_training();
  trainer_options.run_name = of_rank(ranks, 0, directory ? directory->run_name() : "");
  trainer_options.run_directory = path;
  if (directory) {
    trainer_options.loggers.insert(
        trainer_options.loggers.begin(),
        {jsonl_logger(RunDirectory::log_name), directory->config_writer(recipe)});
  }
  if (recipe.get("callbacks").find("lr_monitor") == std::string::npos)
    trainer_options.callbacks.push_back(rate_logger());
  trainer_options.should_pause = [] { return SignalWatch::received() != 0; };

  // No file is written until the whole recipe has proved sound.
  Trainer trainer(std::move(trainer_options));
  const State& state = trainer.state();
  signals.start();
  Json result{{"run_directory", state.run_directory.string()}};
  if (on_any_rank(*state.communicator, directory && !directory->prepare(state, recipe))) {
    inform(
        "the run is already finished; to train on other data or settings, name another directory");
    return json_line(result);
  }
  inform("training in {} with {} on {}{}", state.run_directory.string(), to_string(state.precision),
         ranks.world_size() > 1 ? fmt::format("{} ranks, the first with ", ranks.world_size()) : "",
         describe(state.device));
  try {
    trainer.fit({.stop_token = signals.impatience()});
  } catch (...) {
    if (directory) directory->clear_if_nothing_logged();
    throw;
  }
  if (state.status == FitStatus::paused) {
    inform("stopped after {} batches, and saved {}; to go on, {}", state.timestamp.batch,
           state.last_checkpoint.string(), how_to_go_on(recipe, state));
    throw Interrupted(
        static_cast<int>(reduced(*state.communicator, SignalWatch::received(), ReduceBy::max)));
  }
  recipe.save_model(trainer, path);
  if (directory) {
    if (ends_lean) directory->remove_checkpoints();
    write_report_of(directory->path(), recipe, state);
    say_what_is_where(program, directory->path(), recipe);
  }
  result["time/batch"] = state.timestamp.batch;
  result["time/total"] = state.timestamp.total_wct + state.eval_seconds;
  report_kernel_usage(state.device, result);
  return with_results(result, state);
}

Recipe trained_recipe(const std::string& source, const RecipeOptions& options,
                      const std::string& weights) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(expand_home(source), ignored) ||
      std::ranges::count(bundled_recipes(), source) > 0) {
    require<UsageError>(!weights.empty(), "give --weights, or a run directory as the recipe");
    return Recipe::load(source, options).set("load_path", weights);
  }
  Recipe recipe = Recipe::of_run(source, options);
  return weights.empty() ? recipe : recipe.set("load_path", weights);
}

std::string eval(Recipe recipe) {
  require_same_recipe(*launched_ranks(), recipe);
  TrainerOptions trainer_options = recipe.for_evaluation();
  trainer_options.load_weights_only = true;
  trainer_options.load_ignore_keys.clear();  // They were for the file that training started from.
  int64_t samples = 0;
  trainer_options.callbacks.push_back(on_event(
      Event::eval_end, [&](State& state, Logger&) { samples += state.eval_timestamp.sample; }));
  Trainer trainer(std::move(trainer_options));
  trainer.eval();
  Json result{{"samples", samples}};
  report_kernel_usage(trainer.state().device, result);
  return with_results(result, trainer.state());
}

}  // namespace stretto::recipes::commands
