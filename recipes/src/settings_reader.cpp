#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "settings.h"

namespace stretto::recipes {
namespace {

using Kind = Node::Kind;

const std::vector<std::string> sections{"model",
                                        "train_dataset",
                                        "val_dataset",
                                        "optimizers",
                                        "parameter_groups",
                                        "schedulers",
                                        "algorithms",
                                        "callbacks",
                                        "loggers",
                                        "dataloader",
                                        "evaluators",
                                        "metrics",
                                        "train_data_spec",
                                        "eval_data_spec",
                                        "loss_scaler",
                                        "profiler",
                                        "datadir",
                                        "tokenizer",
                                        "task"};

[[noreturn]] void reject_unknown(const Node& node, std::string_view what,
                                 const std::vector<std::string>& known) {
  node.reject(fmt::format("unknown {}; {}", what, suggestion(node.key, known)));
}

/// Adds the place in the recipe to what `action` throws.
template <class Action>
void at(const Node& node, const std::string& path, const Action& action) {
  try {
    action();
  } catch (const UsageError& error) {
    const std::string_view reason = error.what();
    node.reject(path.empty() ? std::string(reason) : fmt::format("{}: {}", path, reason));
  }
}

void read_value(const Node& node, const Option& option) {
  if (node.kind == Kind::null) {
    // To YAML a lone ~ is nothing, but as a directory it can only mean home.
    if (node.text == "~" && option.name() == "datadir") option.set({node.text});
    require<UsageError>(!option.rules().required, "needs a value");
    // Composer turns these files off with null, which would else bring back the default.
    if (option.name() == "save_latest_filename" || option.name() == "merged_trace_filename")
      option.set({""});
    return;
  }
  if (node.kind == Kind::scalar) return option.set({node.text});
  // Composer writes a choice like a component, as in "device: {cpu: {}}".
  const bool names_a_choice = option.kind() == Option::Kind::choice && node.kind == Kind::map &&
                              node.children.size() == 1 && node.children[0].children.empty() &&
                              node.children[0].text.empty();
  if (names_a_choice) return option.set({node.children[0].key});
  require<UsageError>(node.kind == Kind::list && option.count() == Option::Count::list,
                      "expected {}, not a {}",
                      option.count() == Option::Count::list ? "a list" : "a single value",
                      node.kind == Kind::list ? "list" : "mapping");
  std::vector<std::string> texts;
  for (const Node& item : node.children) {
    require<UsageError>(item.kind == Kind::scalar, "expected a list of single values");
    texts.push_back(item.text);
  }
  option.set(texts);
}

/// Sets `options` from a mapping. `others` are further keys that the caller reads.
void read_options(const Node& map, const std::string& path, const std::vector<Option>& options,
                  const std::vector<std::string>& others = {}) {
  if (map.kind != Kind::map && map.kind != Kind::null) {
    map.reject(fmt::format("{}: expected a mapping of options", path));
  }
  std::vector<std::string> known = others;
  for (const Option& option : options) known.push_back(option.name());
  std::map<std::string, std::string> given;
  for (const Node& entry : map.children) {
    if (std::ranges::count(others, entry.key) > 0) continue;
    const auto option = std::ranges::find_if(options, [&](const Option& candidate) {
      return candidate.name() == entry.key ||
             std::ranges::count(candidate.rules().aliases, entry.key) > 0;
    });
    if (option == options.end()) {
      reject_unknown(
          entry, fmt::format("key {}{}{}", in_quotes(entry.key), path.empty() ? "" : " in ", path),
          known);
    }
    if (!given.emplace(option->name(), entry.key).second && !entry.is_override) {
      entry.reject(fmt::format("'{}' and '{}' are two names for one option", given[option->name()],
                               entry.key));
    }
    at(entry, path.empty() ? entry.key : path + "." + entry.key,
       [&] { read_value(entry, *option); });
  }
  for (const Option& option : options) {
    if (option.rules().required && !given.contains(option.name())) {
      map.reject(fmt::format("{} needs '{}'", path, option.name()));
    }
  }
}

/// One kind of component, as a recipe names it.
struct Section {
  std::string key;
  std::string noun;
  const CatalogBase& catalog;

  Component find(const Node& entry) const {
    if (std::optional<Component> component = catalog.find(entry.key)) return *std::move(component);
    reject_unknown(entry, fmt::format("{} {}", noun, in_quotes(entry.key)), catalog.names());
  }

  std::string path_of(const Node& entry) const { return key + "." + entry.key; }

  std::optional<Node> single_entry(const Node& parent) const {
    const std::vector<Node> entries = entries_of(parent.find(key));
    if (entries.size() > 1) {
      for (const Node& entry : entries) {
        find(entry);  // A misplaced option is better reported as that.
      }
      entries[1].reject(fmt::format(
          "{} takes one {}, but has '{}' and '{}'{}", key, noun, entries[0].key, entries[1].key,
          entries[1].is_override
              ? fmt::format("; to replace it, write '{}={{{}: {{...}}}}'", key, entries[1].key)
              : ""));
    }
    return entries.empty() ? std::nullopt : std::optional(entries[0]);
  }

  /// A component that is cheap and harmless to make is made once now, to check its options
  /// together.
  Component read(const Node& entry, bool try_making, const Component* defaults = nullptr) const {
    Component component = find(entry);
    for (size_t i = 0; defaults != nullptr && defaults->info.name == component.info.name &&
                       i < component.options.size();
         ++i) {
      component.options[i].set(defaults->options[i].get());
    }
    read_options(entry, path_of(entry), component.options);
    if (try_making) at(entry, "", [&] { component.make({}); });
    return component;
  }

  std::optional<Component> read_single(const Node& parent) const {
    const std::optional<Node> entry = single_entry(parent);
    return entry ? std::optional(read(*entry, true)) : std::nullopt;
  }

  std::vector<Component> read_all(const Node& parent, bool try_making) const {
    std::vector<Component> components;
    for (const Node& entry : entries_of(parent.find(key))) {
      components.push_back(read(entry, try_making));
    }
    return components;
  }
};

/// `training` is null when it is itself being read.
void read_dataset(const Node& root, const Section& section, const Settings& settings,
                  const DatasetSettings* training,
                  const std::optional<std::filesystem::path>& datadir, DatasetSettings& dataset) {
  std::optional<Node> given = section.single_entry(root);
  if (!given) return;
  const Component& component = dataset.component.emplace(section.find(*given));
  for (const Option& option : component.options) {
    const auto& defaults = component.info.train_defaults;
    if (training == nullptr && defaults.contains(option.name()))
      option.set({defaults.at(option.name())});
  }
  const Component* followed =
      training != nullptr && training->component ? &*training->component : nullptr;
  if (followed != nullptr && component.info.reads_text &&
      followed->info.name == component.info.name)
    dataset.datadir = training->datadir;
  if (const std::vector<Node> entries = entries_of(settings.source.find("train_dataset"));
      settings.is_record && followed != nullptr && entries.size() == 1)
    reopen_overridden(*given, component, entries[0]);
  const Node entry =
      inherited_dataset(*given, section.key, component, followed, settings.inheritance);
  read_options(entry, section.path_of(entry), dataset.describe(component));
  const Node* own = entry.find("datadir");
  if (datadir && (own == nullptr || !own->is_override)) dataset.datadir = datadir->string();
}

void read_optimization(const Node& root, const Registry& registry, Settings& settings) {
  const Section optimizers{"optimizers", "optimizer", registry.optimizers};
  const Section schedulers{"schedulers", "scheduler", registry.schedulers};
  settings.optimizer =
      optimizers.read(optimizers.single_entry(root).value_or(Node{.key = "decoupled_sgdw"}), true);
  settings.schedulers = schedulers.read_all(root, true);

  const Node* groups = root.find("parameter_groups");
  if (groups == nullptr || groups->kind == Kind::null) return;
  for (Node item : groups->kind == Kind::list ? groups->children : std::vector{*groups}) {
    rename_old_sections(item);
    GroupSettings group{.origin = item.origin};
    read_options(item, "parameter_groups", group.describe(), {optimizers.key, schedulers.key});
    if (const auto entry = optimizers.single_entry(item)) {
      group.optimizer = optimizers.read(*entry, true, &settings.optimizer);
    }
    group.schedulers = schedulers.read_all(item, true);
    settings.parameter_groups.push_back(std::move(group));
  }
}

/// Whether evaluation needs training's data spec. Others than `normalize` may augment, and a
/// dataset with a mean of its own is normalized already.
bool normalizes_for_both(const Settings& settings) {
  const auto normalization = [](const DatasetSettings& dataset) {
    OptionValues values =
        dataset.component ? values_of(dataset.component->options) : OptionValues();
    return std::pair(values["mean"], values["std"]);
  };
  return settings.train_data_spec && settings.train_data_spec->info.name == "normalize" &&
         normalization(settings.train_dataset) == normalization(settings.inference_dataset());
}

void read_data(const Node& root, const Registry& registry, Settings& settings) {
  std::optional<std::filesystem::path> datadir = settings.options.datadir;
  if (const Node* node = root.find("datadir"); node != nullptr && (!datadir || node->is_override)) {
    std::string text;
    at(*node, "datadir", [&] { read_value(*node, {"datadir", text, ""}); });
    if (!text.empty()) datadir = text;
  }
  read_dataset(root, {"train_dataset", "dataset", registry.datasets}, settings, nullptr, datadir,
               settings.train_dataset);
  read_dataset(root, {"val_dataset", "dataset", registry.datasets}, settings,
               &settings.train_dataset, datadir, settings.val_dataset);
  settings.train_data_spec =
      Section{"train_data_spec", "data spec", registry.data_specs}.read_single(root);
  settings.eval_data_spec =
      Section{"eval_data_spec", "data spec", registry.data_specs}.read_single(root);
  if (root.find("eval_data_spec") == nullptr && normalizes_for_both(settings))
    settings.eval_data_spec = settings.train_data_spec;

  const Section metrics{"metrics", "metric", registry.metrics};
  settings.metrics = metrics.read_all(root, true);

  const Node* evaluators = root.find("evaluators");
  if (evaluators == nullptr) return;
  if (evaluators->kind == Kind::scalar)
    evaluators->reject("evaluators: expected a list of mappings");
  for (const Node& item : evaluators->children) {
    EvaluatorSettings& evaluator = settings.evaluators.emplace_back();
    read_options(item, "evaluators", evaluator.describe(),
                 {"eval_dataset", "metrics", "data_spec"});
    read_dataset(item, {"eval_dataset", "dataset", registry.datasets}, settings,
                 &settings.train_dataset, datadir, evaluator.dataset);
    if (!evaluator.dataset.component) item.reject("an evaluator needs 'eval_dataset'");
    evaluator.metrics = metrics.read_all(item, true);
    evaluator.data_spec = Section{"data_spec", "data spec", registry.data_specs}.read_single(item);
  }
}

void note_shared_datadirs(Settings& settings) {
  DatasetSettings& training = settings.train_dataset;
  training.shares_datadir = false;
  const auto compare = [&](DatasetSettings& other) {
    std::error_code ignored;
    other.shares_datadir = other.component && training.component &&
                           (other.datadir == training.datadir ||
                            std::filesystem::equivalent(expand_home(other.datadir),
                                                        expand_home(training.datadir), ignored));
    training.shares_datadir = training.shares_datadir || other.shares_datadir;
  };
  compare(settings.val_dataset);
  for (EvaluatorSettings& evaluator : settings.evaluators) compare(evaluator.dataset);
}

/// Its `type` decides which other options it has.
void read_tokenizer(const Node& root, const Registry& registry, TokenizerSettings& tokenizer) {
  const Node* given = root.find("tokenizer");
  const Node* type = given != nullptr ? given->find("type") : nullptr;
  if (type != nullptr && !type->text.empty() && type->kind == Kind::scalar) {
    tokenizer.format = Section{"tokenizer", "tokenizer", registry.tokenizers}.find(
        {.key = type->text, .origin = type->origin});
  } else if (const std::vector<Component> all = registry.tokenizers.components(); !all.empty()) {
    tokenizer.format = all.front();
  }
  if (given != nullptr) read_options(*given, "tokenizer", tokenizer.describe());
  tokenizer.type = tokenizer.format.info.name;
}

void read_observers(const Node& root, const Registry& registry, Settings& settings) {
  settings.callbacks = Section{"callbacks", "callback", registry.callbacks}.read_all(root, false);
  settings.loggers = Section{"loggers", "logger", registry.loggers}.read_all(root, false);
  const bool has_console = std::ranges::any_of(
      settings.loggers, [](const Component& logger) { return logger.info.name == "console"; });
  if (!settings.progress_bar)
    settings.progress_bar =
        root.find("loggers") == nullptr || (!settings.loggers.empty() && !has_console);

  const Node* profiler = root.find("profiler");
  if (profiler == nullptr || profiler->kind == Kind::null) return;
  const Section handlers{"trace_handlers", "trace handler", registry.trace_handlers};
  read_options(*profiler, "profiler", settings.trainer.profiler.emplace().describe(),
               {handlers.key});
  settings.trace_handlers = handlers.read_all(*profiler, true);
  if (settings.trace_handlers.empty())
    settings.trace_handlers = {handlers.read({.key = "json"}, false),
                               handlers.read({.key = "table"}, false)};
}

}  // namespace

void read_settings(const Node& root, Settings& settings) {
  for (const Option& option : settings.describe_dataloader()) {
    const auto misplaced = std::ranges::find(root.children, option.name(), &Node::key);
    if (misplaced != root.children.end())
      reject_unknown(*misplaced, "key " + in_quotes(option.name()),
                     {"dataloader." + option.name()});
  }
  const Registry& registry = settings.options.registry;
  const Inheritance& inheritance = settings.inheritance;
  read_options(root, "", settings.describe(), sections);
  if (const Node* node = root.find("dataloader")) {
    read_options(*node, "dataloader", settings.describe_dataloader());
  }

  read_tokenizer(root, registry, settings.tokenizer);
  if (const Node* node = root.find("loss_scaler"))
    read_options(*node, "loss_scaler", settings.trainer.loss_scaler.describe());

  const Section models{"model", "model", registry.models};
  std::optional<Node> model = models.single_entry(root);
  if (!model) fail<UsageError>("{}: the recipe has no model", settings.origin);
  const Component blank = models.find(*model);
  for (const OptionValues& values :
       {inheritance.model,
        inheritance.recorded_for("model." + blank.info.name + ".", blank.options)})
    inherit(*model, blank.options, values, inheritance.origin, inheritance.outranks_file);
  settings.model = models.read(*model, false);
  settings.task = Section{"task", "task", registry.tasks}.read_single(root);
  read_data(root, registry, settings);
  note_shared_datadirs(settings);
  read_optimization(root, registry, settings);
  settings.algorithms =
      Section{"algorithms", "algorithm", registry.algorithms}.read_all(root, true);
  read_observers(root, registry, settings);
}

}  // namespace stretto::recipes
