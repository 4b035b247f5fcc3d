#include <atomic>
#include <cmath>

#include "host_data.h"
#include "recipes/run_directory.h"
#include "status.h"
#include "stretto/trainer/guest.h"

namespace stretto::capi {
namespace {

using recipes::Recipe;
using recipes::RunDirectory;

/// A host may be killed at any time, and says nothing of it.
Recipe set_up_as_guest(Recipe recipe, const RunDirectory& directory) {
  recipe.set("autoresume", true);
  recipes::set_default_seed(recipe, directory.recorded("seed"));
  if (!recipe.gives("progress_bar")) recipe.set("progress_bar", false);
  if (!recipe.gives("save_interval")) recipe.set("save_interval", "60sec");
  if (!recipe.gives("save_num_checkpoints_to_keep")) recipe.set("save_num_checkpoints_to_keep", 1);
  if (recipe.get("save_folder").empty()) recipe.set("save_folder", "checkpoints");
  return recipe.complete(directory.path());
}

Budget budget_of(const stretto_training& training) {
  return {training.memory_bytes != 0 ? std::optional(training.memory_bytes) : std::nullopt,
          training.threads != 0 ? training.threads : 1};
}

}  // namespace
}  // namespace stretto::capi

using namespace stretto;
using namespace stretto::capi;

// NOLINTNEXTLINE(readability-identifier-naming): C names it.
struct stretto_trainer {
  stretto_trainer(const Recipe& given, const stretto_training& training)
      : directory(training.run_directory, given.get("run_name"), "", true),
        recipe(set_up_as_guest(given, directory)),
        guest([this] { return trainer_options(); }, budget_of(training)),
        is_finished(!directory.prepare(guest.state(), recipe)) {}

  TrainerOptions trainer_options() const {
    TrainerOptions options = recipe.for_training();
    options.run_name = directory.run_name();
    options.run_directory = directory.path();
    options.loggers.insert(options.loggers.begin(),
                           {jsonl_logger(RunDirectory::log_name), directory.config_writer(recipe)});
    return options;
  }

  template <class Train>
  void advance(int32_t* finished, const Train& train) {
    if (!is_finished && !train()) {
      guest.between_batches(
          [&](Trainer& trainer) { recipe.save_model(trainer, directory.path()); });
      is_finished = true;
    }
    if (finished != nullptr) *finished = is_finished ? 1 : 0;
    if (is_cancelled.exchange(false) && !is_finished)
      throw StatusError(STRETTO_CANCELLED, "cancelled");
  }

  double value(const std::string& key) const {
    const State& state = guest.state();
    if (key == "progress") return is_finished ? 1 : state.progress();
    if (key == "batch") return static_cast<double>(state.timestamp.batch);
    if (key == "epoch") return static_cast<double>(state.timestamp.epoch);
    require<UsageError>(key == "loss" || key.find('/') != std::string::npos,
                        "the key '{}' is unknown", key);
    const auto found = guest.logged().find(key == "loss" ? "loss/train/total" : key);
    return found != guest.logged().end() ? found->second : NAN;
  }

  RunDirectory directory;
  Recipe recipe;
  GuestTrainer guest;
  bool is_finished;
  std::atomic<bool> is_cancelled = false;
};

namespace {

template <class MakeRecipe>
stretto_status new_trainer(const char* function, const stretto_training* training,
                           stretto_trainer** result, const MakeRecipe& make_recipe) {
  return guarded(function, [&] {
    *not_null(result, "place for the trainer") = nullptr;
    require<UsageError>(
        *not_null(not_null(training, "training")->run_directory, "run_directory") != '\0',
        "the run_directory is empty");
    const Recipe recipe =
        make_recipe({.overrides = strings_of(training->overrides), .communicator = single_rank()});
    *result = new stretto_trainer(recipe, *training);
  });
}

}  // namespace

stretto_status stretto_trainer_from_recipe(const char* recipe, const stretto_training* training,
                                           stretto_trainer** trainer) {
  return new_trainer(__func__, training, trainer, [&](recipes::RecipeOptions options) {
    if (training->array_count > 0)
      options.make_train_dataset = dataset_of({training->arrays, training->array_count});
    const std::string source = not_null(recipe, "recipe");
    return source.find('\n') != std::string::npos ? Recipe::parse(source, "the recipe", options)
                                                  : Recipe::load(source, options);
  });
}

stretto_status stretto_trainer_from_model(const char* name, const stretto_training* training,
                                          stretto_trainer** trainer) {
  return new_trainer(__func__, training, trainer, [&](const recipes::RecipeOptions& options) {
    return recipe_for(not_null(name, "name"), {training->arrays, training->array_count}, options);
  });
}

void stretto_trainer_free(stretto_trainer* trainer) { delete trainer; }

stretto_status stretto_trainer_run(stretto_trainer* trainer, double seconds, int32_t* is_finished) {
  return guarded(__func__, [&] {
    not_null(trainer, "trainer")->advance(is_finished, [&] {
      return trainer->guest.run_for(std::chrono::duration<double>(seconds));
    });
  });
}

stretto_status stretto_trainer_step(stretto_trainer* trainer, int32_t* is_finished) {
  return guarded(__func__, [&] {
    not_null(trainer, "trainer")->advance(is_finished, [&] { return trainer->guest.step(); });
  });
}

stretto_status stretto_trainer_cancel(stretto_trainer* trainer) {
  return guarded(__func__, [&] {
    not_null(trainer, "trainer")->is_cancelled = true;
    trainer->guest.interrupt();
  });
}

stretto_status stretto_trainer_save(stretto_trainer* trainer) {
  return guarded(__func__, [&] { not_null(trainer, "trainer")->guest.save(); });
}

stretto_status stretto_trainer_value(const stretto_trainer* trainer, const char* key,
                                     double* value) {
  return guarded(__func__, [&] {
    *not_null(value, "place for the value") =
        not_null(trainer, "trainer")->value(not_null(key, "key"));
  });
}
