#include "stretto/recipes/recipe.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "completion.h"
#include "composer_spellings.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/hub.h"
#include "io/uri.h"
#include "model_folder.h"
#include "recipes/bundled.h"
#include "recipes/usual_datasets.h"
#include "settings.h"
#include "shorthands.h"
#include "tasks/input_settings.h"
#include "tasks/models.h"
#include "tasks/preprocessing.h"
#include "text_setup.h"
#include "trainer/ranks/foreign_configs.h"

namespace stretto::recipes {
namespace fs = std::filesystem;
namespace {

constexpr int64_t default_eval_batch_size = 256;

/// Decides what the recipe leaves open, so that its record repeats the run from any directory.
void resolve(Settings& settings) {
  const auto make_absolute = [](std::string& path) {
    path = fs::absolute(expand_home(path.empty() ? "." : path)).string();
  };
  const auto resolve_dataset = [&](DatasetSettings& dataset) {
    data::require_path("datadir", dataset.datadir);
    make_absolute(dataset.datadir);
    if (!dataset.component) return;
    if (const ComponentInfo& info = dataset.component->info; info.name != "mds" && !info.reads_text)
      return;
    for (const Option& option : dataset.component->options) {
      if (option.name() != "remote" && option.name() != "local") continue;
      std::vector<std::string> places = option.get();
      for (std::string& place : places) {
        if (!place.empty() && !data::is_uri(place)) make_absolute(place);
      }
      option.set(places);
    }
  };
  resolve_dataset(settings.train_dataset);
  resolve_dataset(settings.val_dataset);
  for (EvaluatorSettings& evaluator : settings.evaluators) resolve_dataset(evaluator.dataset);
  data::require_path("tokenizer.vocab", settings.tokenizer.vocab);
  for (std::string* model : {&settings.tokenizer.vocab, &settings.trainer.load_path}) {
    if (!model->empty() && !data::is_uri(*model) && !data::names_hub_model(*model))
      make_absolute(*model);
  }
  if (!settings.trainer.deepspeed_config.empty() || !settings.trainer.fsdp_config.empty()) {
    try {
      const int ranks = settings.ranks()->world_size();
      apply_deepspeed_config(settings.trainer, settings.train_batch_size, ranks);
      apply_fsdp_config(settings.trainer, ranks);
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", settings.origin, error.what());
    }
  }
  if (!settings.trainer.seed) settings.trainer.seed = settings.default_seed;
  if (!settings.eval_batch_size) {
    settings.eval_batch_size = settings.train_batch_size.value_or(default_eval_batch_size);
  }
  const Device device = chosen_device(settings.device, settings.options.communicator);
  settings.device = device.is_cpu() ? DeviceChoice::cpu : DeviceChoice::gpu;
  if (!settings.trainer.precision) settings.trainer.precision = default_precision(device);
}

/// `text` starts with a dotted key. If its second step is another name for a component that the
/// recipe has, that step gets the recipe's spelling, so that it does not add a second.
std::string spelled_as_in(const Node& root, const std::string& text, const Registry& registry) {
  const std::map<std::string, const CatalogBase*> catalogs{
      {"model", &registry.models},          {"optimizers", &registry.optimizers},
      {"schedulers", &registry.schedulers}, {"algorithms", &registry.algorithms},
      {"callbacks", &registry.callbacks},   {"loggers", &registry.loggers},
      {"metrics", &registry.metrics},       {"task", &registry.tasks}};
  const size_t end = std::min(text.find('='), text.size());
  std::vector<std::string> steps = split(text.substr(0, end), '.');
  const std::string section = catalogs.contains(steps[0]) ? steps[0] : steps[0] + "s";
  if (steps.size() < 2 || !catalogs.contains(section)) return text;
  const std::vector<Node> entries = entries_of(root.find(section));
  if (std::ranges::count(entries, steps[1], &Node::key) > 0) return text;
  for (const Component& component : catalogs.at(section)->components()) {
    const auto is_its = [&](const std::string& name) {
      return name == component.info.name || std::ranges::count(component.info.aliases, name) > 0;
    };
    const auto entry = std::ranges::find_if(entries, is_its, &Node::key);
    if (is_its(steps[1]) && entry != entries.end()) steps[1] = entry->key;
  }
  return join(steps, ".") + text.substr(end);
}

std::shared_ptr<Settings> edited(const Settings& settings, const std::string& key,
                                 const Node& value) {
  Node root = settings.source;
  assign(root, spelled_as_in(root, key, settings.options.registry), value);
  return read_again(settings, root);
}

void remove_secrets(Node& node) {
  node.text = data::without_secrets(node.text);
  for (Node& child : node.children) remove_secrets(child);
}

std::string origin_of_edit(const std::string& key) { return "setting " + in_quotes(key); }

}  // namespace

std::shared_ptr<Settings> read_again(const Settings& earlier, const Node& root) {
  auto settings = std::make_shared<Settings>();
  settings->source = root;
  settings->origin = earlier.origin;
  settings->options = earlier.options;
  settings->default_seed = earlier.default_seed;
  settings->is_bundled = earlier.is_bundled;
  settings->is_record = earlier.is_record;
  settings->is_of_first_release = earlier.is_of_first_release;
  settings->completed_for = earlier.completed_for;
  settings->inheritance = earlier.inheritance;
  settings->weights = earlier.weights;
  read_settings(with_present_spellings(root), *settings);
  resolve(*settings);
  return settings;
}

Recipe Recipe::load(const std::string& source, const RecipeOptions& options) {
  data::require_path("the recipe", source);
  std::error_code ignored;
  const fs::path path = expand_home(source);
  // A directory may share a bundled recipe's name, as that of an earlier run might.
  const bool is_file = fs::exists(path, ignored) && !fs::is_directory(path, ignored);
  if (!is_file && bundled_texts().contains(source)) {
    Recipe recipe = parse(std::string(bundled_texts().at(source)), source, options);
    recipe.settings_->is_bundled = true;
    return recipe;
  }
  if (!fs::exists(path, ignored) && !path.has_parent_path() && !path.has_extension()) {
    fail<UsageError>("{} is neither a file nor a bundled recipe; {}", in_quotes(source),
                     suggestion(source, bundled_recipes()));
  }
  return parse(read_file(path, largest_document), source, options);
}

Recipe Recipe::parse(const std::string& yaml, const std::string& origin,
                     const RecipeOptions& options) {
  Node root = parse_document(yaml, origin);
  if (root.kind != Node::Kind::map) {
    root.reject("a recipe is a mapping of keys such as model and train_dataset");
  }
  Settings blank;
  blank.origin = origin;
  blank.options = options;
  blank.default_seed = std::random_device()();
  // A run's record lists every key, so one that has come since shows its age.
  blank.is_record = fs::path(origin).filename() == "config.yaml" &&
                    root.find("loss_scaler") != nullptr && root.find("load_chunk_size") != nullptr;
  blank.is_of_first_release = blank.is_record && root.find("resume_with_changes") == nullptr;
  rename_old_sections(root);
  for (const std::string& assignment : options.overrides) {
    if (!apply_shorthand(root, assignment, options.registry))
      apply_override(root, spelled_as_in(root, assignment, options.registry));
  }

  return Recipe(read_again(blank, root));
}

Recipe Recipe::of_run(const fs::path& run_directory, const RecipeOptions& options) {
  const fs::path config = expand_home(run_directory) / "config.yaml";
  std::error_code ignored;
  require<UsageError>(fs::exists(config, ignored),
                      "{} is not a run directory: it has no config.yaml", run_directory.string());
  RecipeOptions here = options;
  here.overrides.insert(here.overrides.begin(),
                        {"device=auto", "precision=null", "callbacks=null", "loggers=null",
                         "autoresume=false", "load_path=null", "load_weights_only=true",
                         "load_strict=true", "load_ignore_keys=[]", "load_exclude_algorithms=[]"});
  Recipe recipe = load(config.string(), here);
  if (recipe.get("load_path").empty()) recipe.set("load_path", config.parent_path().string());
  return recipe;
}

Recipe Recipe::of_model(const std::string& model, const RecipeOptions& options) {
  const tasks::ModelFolder folder(model, options.registry);
  if (std::error_code ignored;
      !folder.directory().empty() && fs::exists(folder.directory() / "config.yaml", ignored))
    return of_run(folder.directory(), options).set("load_path", model);
  if (folder.directory().empty()) folder.metadata();  // It says best what is wrong with a path.
  const Component architecture = tasks::architecture_with_values(folder, options.registry);
  const std::string task = tasks::task_name_of(folder, options.registry);
  require<UsageError>(folder.tokenizer() || folder.image_preprocessing() || task == "segmentation",
                      "{} has neither a tokenizer nor a preprocessing for images", folder.name());
  nlohmann::json recipe{{"load_path", model}, {"load_weights_only", true}};
  recipe["model"][architecture.info.name] = nlohmann::json::object();
  recipe["val_dataset"][usual_dataset(task, folder.tokenizer() != nullptr)] =
      nlohmann::json::object();
  return parse(recipe.dump(2, ' ', false, nlohmann::json::error_handler_t::replace), folder.name(),
               options);
}

Recipe& Recipe::set(const std::string& key, const std::string& text) {
  settings_ = edited(*settings_, key,
                     {.kind = Node::Kind::scalar,
                      .text = text,
                      .origin = origin_of_edit(key),
                      .is_override = true});
  return *this;
}

Recipe& Recipe::set_yaml(const std::string& key, const std::string& yaml) {
  settings_ = edited(*settings_, key, parse_document(yaml, origin_of_edit(key), false));
  return *this;
}

Recipe& Recipe::add_algorithm(const std::string& name, const std::string& yaml_options) {
  return set_yaml("algorithms." + name, trimmed(yaml_options).empty() ? "{}" : yaml_options);
}

Recipe& Recipe::set_default_seed(int64_t seed) {
  Settings seeded = *settings_;
  seeded.default_seed = seed;
  settings_ = read_again(seeded, seeded.source);
  return *this;
}

Recipe& Recipe::complete(const fs::path& run_directory) {
  // A name on the hub may come to mean other weights, and its commit cannot.
  if (const std::string path = settings_->trainer.load_path; data::names_hub_model(path))
    set("load_path", tasks::ModelFolder(path).lasting_path());
  settings_ = completed(settings_, Use::training, run_directory);
  return *this;
}

bool Recipe::gives(const std::string& key) const {
  std::vector<std::string> names{key};
  for (const Option& option : settings_->describe()) {
    if (option.name() == key)
      names.insert(names.end(), option.rules().aliases.begin(), option.rules().aliases.end());
  }
  return std::ranges::any_of(
      with_present_spellings(settings_->source).children, [&](const Node& entry) {
        return entry.kind != Node::Kind::null && std::ranges::count(names, entry.key) > 0;
      });
}

std::string Recipe::get(const std::string& key) const {
  const Node root = write_settings(*settings_);
  const Node value = value_at(root, spelled_as_in(root, key, settings_->options.registry));
  return value.kind == Node::Kind::list || value.kind == Node::Kind::map ? recipes::to_yaml(value)
                                                                         : value.text;
}

std::string Recipe::to_yaml() const {
  Node root = write_settings(*settings_);
  remove_secrets(root);
  return recipes::to_yaml(root);
}

TrainerOptions Recipe::for_training() const {
  return assemble_training(*completed(settings_, Use::training));
}
TrainerOptions Recipe::for_evaluation() const {
  return assemble_evaluation(*completed(settings_, Use::evaluation));
}

optim::OptimizerPtr Recipe::optimizer_for(const nn::Module& model) const {
  return make_optimizer(*settings_, model);
}

Predictor Recipe::predictor() const {
  return Predictor(assemble_predictor(*completed(settings_, Use::prediction)));
}

void Recipe::export_onnx(const fs::path& path) const {
  const Predictor model = Recipe(*this).set("device", "cpu").set("precision", "fp32").predictor();
  Batch example;
  if (get("load_path").empty() ||
      !(model.folder().tokenizer() || tasks::input_settings_of(model.folder(), registry()))) {
    const auto [training, validation] = datasets();
    example = data::loader(validation ? validation : training, {.batch_size = 2, .num_workers = 0})
                  ->batch(0, 0);
  }
  model.export_onnx(path, example);
}

Batch Recipe::prepare(const std::vector<std::string>& inputs) const {
  return tasks::whole_batch(
      assemble_preparer(*completed(settings_, Use::prediction), false)(inputs));
}

InputPreparer Recipe::preparer() const {
  return assemble_preparer(*completed(settings_, Use::prediction), true);
}

void Recipe::for_each_input(const std::string& argument, const VisitInput& visit,
                            const tasks::OptionValues& table) const {
  expand_input(*settings_, argument, table, visit);
}

Datasets Recipe::datasets() const {
  return assemble_datasets(*completed(settings_, Use::training));
}

void Recipe::save_model(Trainer& trainer, const fs::path& folder) const {
  save_model_folder(*completed(settings_, Use::training), trainer, folder);
}

data::TokenizerPtr Recipe::tokenizer() const {
  return context_for(*completed(settings_, Use::prediction), true).tokenizer;
}

const Registry& Recipe::registry() const { return settings_->options.registry; }

}  // namespace stretto::recipes
