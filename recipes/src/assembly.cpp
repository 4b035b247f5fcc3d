#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "held_out_data.h"
#include "model_folder.h"
#include "nn/folder_files.h"
#include "settings.h"
#include "stretto/algorithms/seq_length_warmup.h"
#include "stretto/algorithms/surgeries.h"
#include "stretto/autograd/shaping.h"
#include "stretto/autograd/tape.h"
#include "stretto/distributed/sharding.h"
#include "stretto/runtime/devices.h"
#include "tasks/models.h"
#include "text_setup.h"
#include "trainer/trainer_options.h"

namespace stretto::recipes {
namespace {

template <class Product>
std::vector<Product> make_all(const std::vector<Component>& components,
                              const Context& context = {}) {
  std::vector<Product> products;
  products.reserve(components.size());
  for (const Component& component : components)
    products.push_back(make<Product>(component, context));
  return products;
}

optim::Scheduler make_scheduler(const std::vector<Component>& components) {
  return components.empty() ? optim::Scheduler()
                            : optim::product(make_all<optim::Scheduler>(components));
}

/// Runs one sample through the model, so that a mismatch is found before anything is trained.
void check_fit(const std::string& what, nn::Model& model, const Batch& batch,
               const data::Dataset& dataset, bool is_for_training) {
  const NoGrad no_grad;
  const nn::ModeScope modes(model);
  model.eval();
  Tensor outputs;
  try {
    outputs = model(batch).main;
  } catch (const Error& error) {
    fail<UsageError>("{} has inputs of shape {}, which the model cannot take: {}", what,
                     select(batch.inputs, 0, 0).shape(), error.what());
  }
  empty_cache(Device::cpu());  // Inference on one sample keeps the weights packed, for the next.
  // A task that has been given to the model may make anything of the labels.
  const tasks::TaskPtr task = tasks::task_of(model);
  if (task && !task->has_classes() && &tasks::network_of(model) != &model) return;
  const int64_t classes = dataset.num_classes().value_or(0);
  // Of an evaluation's named classes, the trainer can say which are unknown.
  if (outputs.defined() && outputs.dim() == 2 && classes > outputs.size(1) &&
      (is_for_training || dataset.class_names().empty())) {
    fail<UsageError>("{} has {} classes, but the model has {} outputs; set its num_classes", what,
                     classes, outputs.size(1));
  }
}

data::DatasetPtr open_dataset(const Settings& settings, const std::string& key,
                              const DatasetSettings& dataset, const Context& context) {
  if (const DatasetMaker& own = settings.options.make_train_dataset; own && dataset.is_train)
    return own(context, dataset.component ? values_of(dataset.component->options) : OptionValues());
  if (!dataset.component) fail<UsageError>("{}: the recipe has no {}", settings.origin, key);
  const data::HeldOutScope scope(*dataset.limits);
  try {
    return while_doing(fmt::format("reading {} from {}", key, dataset.datadir),
                       [&, &component = *dataset.component] {
                         return make<data::DatasetPtr>(component, dataset.in(context));
                       });
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}: {}", settings.origin, key, error.what());
  }
}

/// Makes a recipe's loaders, for its model.
struct LoaderMaker {
  const Settings& settings;
  const Context& context;
  nn::Model& model;

  /// It opens the dataset, unless that is `opened`.
  data::LoaderPtr operator()(const std::string& key, const DatasetSettings& dataset,
                             std::optional<int64_t> batch_size, const DataSpec& spec,
                             data::DatasetPtr opened = nullptr) const {
    if (!batch_size) fail<UsageError>("{}: the recipe has no train_batch_size", settings.origin);
    if (!opened) opened = open_dataset(settings, key, dataset, context);
    if (&dataset == &settings.train_dataset) opened = data::balanced(opened, settings.balance);
    data::LoaderOptions options = settings.dataloader;
    // For an evaluation, check_same_samples sees to it that rounding up changes no result.
    options.batch_size = ceil_div(*batch_size, settings.ranks()->world_size());
    options.shuffle = dataset.shuffle;
    options.drop_last = dataset.drop_last;
    data::LoaderPtr loader;
    try {
      loader = data::loader(opened, options);
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}: {}", settings.origin, key, error.what());
    }
    if (!spec.device_transforms)  // Otherwise the model gets other batches than the dataset gives.
      check_fit(fmt::format("{}: {}", settings.origin, key), model, first_batch(*opened), *opened,
                &dataset == &settings.train_dataset);
    return loader;
  }

  /// Of one sample. Surgery may lift the model's limit on its length, but has not yet.
  Batch first_batch(const data::Dataset& dataset) const {
    data::SampleRandom random(0);
    const data::Sample sample = dataset.get(0, random);
    const Batch batch = Batch{sample.input, sample.target, sample.extras}.map(
        [](const Tensor& part) { return unsqueeze(part, 0); });
    const auto lifts_limit = [](const Component& method) { return method.info.lifts_length_limit; };
    const bool may_lose_limit = std::ranges::any_of(settings.algorithms, lifts_limit) ||
                                nn::has_changed_layers(context.model_folder);
    return may_lose_limit && has_token_inputs(batch)
               ? algorithms::set_batch_sequence_length(batch, 1)
               : batch;
  }
};

DataSpec make_data_spec(const std::optional<Component>& component) {
  return component ? make<DataSpec>(*component) : DataSpec();
}

DataSpec data_spec_for_inputs(const Settings& settings) {
  return make_data_spec(settings.val_dataset.component ? settings.eval_data_spec
                                                       : settings.train_data_spec);
}

/// An evaluation that leaves out batches must not depend on the number of ranks.
void check_same_samples(const Settings& settings, std::optional<int64_t> batch_size,
                        const DatasetSettings& dataset, int64_t subset) {
  const int ranks = settings.ranks()->world_size();
  require<UsageError>(
      batch_size.value_or(0) % ranks == 0 || (subset < 0 && !dataset.drop_last),
      "{}: {} ranks cannot divide an evaluation's batch of {}, which they must with {}",
      settings.origin, ranks, batch_size.value_or(0),
      dataset.drop_last ? "drop_last" : "a subset of the batches");
}

void make_evaluators(const Settings& settings, const Context& context, bool needs_one,
                     TrainerOptions& options) {
  const LoaderMaker make_loader{settings, context, *options.model};
  options.metrics = make_all<MetricPtr>(settings.metrics);
  options.eval_data_spec = make_data_spec(settings.eval_data_spec);
  if (settings.val_dataset.component || (needs_one && settings.evaluators.empty())) {
    check_same_samples(settings, settings.eval_batch_size, settings.val_dataset,
                       options.eval_subset_num_batches);
    options.eval_dataloader = make_loader("val_dataset", settings.val_dataset,
                                          settings.eval_batch_size, options.eval_data_spec);
  }
  for (const EvaluatorSettings& own : settings.evaluators) {
    Evaluator& evaluator = options.evaluators.emplace_back(own.evaluator);
    evaluator.metrics = make_all<MetricPtr>(own.metrics);
    evaluator.data_spec = own.data_spec ? make_data_spec(own.data_spec) : options.eval_data_spec;
    const auto batch_size = own.batch_size ? own.batch_size : settings.eval_batch_size;
    check_same_samples(settings, batch_size, own.dataset,
                       evaluator.subset_num_batches.value_or(options.eval_subset_num_batches));
    evaluator.dataloader = make_loader("the evaluator " + in_quotes(evaluator.label), own.dataset,
                                       batch_size, evaluator.data_spec);
  }
}

void make_loggers(const Settings& settings, bool for_training, TrainerOptions& options) {
  const std::vector<std::string> record_keepers{"file", "tensorboard", "mlflow", "wandb", "comet"};
  bool needs_bar = settings.progress_bar.value_or(true);
  for (const Component& logger : settings.loggers) {
    if (logger.info.name == "progress_bar") needs_bar = false;
    if (for_training || std::ranges::count(record_keepers, logger.info.name) == 0)
      options.loggers.push_back(make<LoggerDestinationPtr>(logger));
  }
  if (needs_bar) options.loggers.push_back(progress_bar());
}

// They change no result, and may hold a secret.
constexpr std::array options_of_transport{"download",      "mirror",         "index_cache",
                                          "remote",        "local",          "predownload",
                                          "validate_hash", "download_retry", "download_timeout"};

/// What the trainer cannot tell from the objects that it is given.
std::map<std::string, std::string> hyperparameters_of(const Settings& settings) {
  std::map<std::string, std::string> all{{"schedulers", ""}, {"train_data_spec", ""}};
  const auto add = [&](const std::string& section, const Component& component) {
    all[section] += (all[section].empty() ? "" : ", ") + component.info.name;
    for (const Option& option : component.options) {
      if (std::ranges::count(options_of_transport, option.name()) > 0) continue;
      all[fmt::format("{}.{}.{}", section, component.info.name, option.name())] =
          join(option.get());
    }
  };
  if (const auto& crop_pct = settings.inheritance.crop_pct)
    all["crop_pct"] = fmt::to_string(*crop_pct);
  if (settings.balance != data::Balance::none)
    all["balance"] = enum_names(settings.balance).at(static_cast<size_t>(settings.balance));
  if (!settings.freeze.empty()) all["freeze"] = join(settings.freeze);
  add("model", settings.model);
  if (settings.task) add("task", *settings.task);
  if (settings.train_dataset.component) add("train_dataset", *settings.train_dataset.component);
  if (settings.val_dataset.component) add("val_dataset", *settings.val_dataset.component);
  if (settings.train_data_spec) add("train_data_spec", *settings.train_data_spec);
  for (const Component& scheduler : settings.schedulers) add("schedulers", scheduler);
  return all;
}

/// All but the data and the optimization.
TrainerOptions assemble_model(const Settings& settings, const Context& context, bool for_training) {
  TrainerOptions options = settings.trainer;
  options.device = chosen_device(settings.device, settings.options.communicator);
  options.communicator = settings.options.communicator;
  options.precision =
      resolve_precision(options.precision, *options.device);  // Before any data is read.
  seed_all(options.seed.value_or(0));
  options.model = while_doing("making the model", [&] {
    const distributed::ShardedInit sharded(
        options.zero_stage == 3 ? settings.ranks() : single_rank(), options.zero_replicas);
    return tasks::make_model(settings.model, settings.task, context);
  });
  options.algorithms = make_all<AlgorithmPtr>(settings.algorithms);
  options.callbacks = make_all<CallbackPtr>(settings.callbacks, context);
  make_loggers(settings, for_training, options);
  if (for_training) return options;
  options.save_folder.clear();
  options.save_interval = TrainerOptions().save_interval;
  options.save_best_metric.clear();
  options.autoresume = false;
  options.accumulate_train_batch_on_tokens.reset();
  return options;
}

/// For weights that are used as they are.
Context context_of_weights(const Settings& settings) {
  Context context = context_for(settings, false);
  if (context.tokenizer && settings.weights && !context.model_folder.empty())
    context.class_names = tasks::label_names(*settings.weights, settings.model, settings.task);
  return context;
}

void check_methods_suit_task(const Settings& settings, const nn::Model& model) {
  const tasks::TaskPtr task = tasks::task_of(model);
  for (const Component& method : settings.algorithms) {
    require<UsageError>(!method.info.needs_classes || !task || task->has_classes(),
                        "{}: {} is for classifiers, not {}", settings.origin, method.info.name,
                        settings.task.value_or(settings.model).info.name);
    for (const std::string& name :
         {settings.model.info.name, settings.task ? settings.task->info.name : model.task()}) {
      require<UsageError>(std::ranges::count(method.info.unsuited_for, name) == 0,
                          "{}: {} does not apply to {}", settings.origin, method.info.name, name);
    }
  }
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

void freeze_parameters(const Settings& settings, const nn::Model& model) {
  const nn::Named<Tensor> all = model.named_parameters();
  for (const std::string& pattern : settings.freeze) {
    bool is_used = false;
    for (const auto& [name, parameter] : all) {
      if (!matches_any({pattern}, name)) continue;
      parameter.set_requires_grad(false);
      is_used = true;
    }
    require<UsageError>(is_used, "{}: freeze: no parameter matches {}{}", settings.origin,
                        in_quotes(pattern),
                        all.empty() ? "" : "; one is named " + all.front().first);
  }
}

}  // namespace

optim::OptimizerPtr make_optimizer(const Settings& settings, const nn::Module& model) {
  nn::Named<Tensor> rest = model.named_parameters();
  std::vector<optim::ParameterGroup> groups{{.rule = make<optim::UpdateRule>(settings.optimizer)}};
  for (const GroupSettings& group : settings.parameter_groups) {
    std::vector<Tensor> parameters;
    std::erase_if(rest, [&](const auto& entry) {
      const bool is_taken = matches_any(group.match, entry.first);
      if (is_taken) parameters.push_back(entry.second);
      return is_taken;
    });
    require<UsageError>(!parameters.empty(),
                        "{}: parameter_groups: no parameter that is still free matches {}{}",
                        group.origin, in_quotes(join(group.match)),
                        rest.empty() ? "" : "; one is named " + rest.back().first);
    groups.push_back({parameters,
                      make<optim::UpdateRule>(group.optimizer.value_or(settings.optimizer)),
                      make_scheduler(group.schedulers)});
  }
  for (const auto& [name, parameter] : rest) {
    if (!matches_any(settings.freeze, name)) groups[0].parameters.push_back(parameter);
  }
  return optim::optimizer(groups);
}

TrainerOptions assemble_training(const Settings& settings) {
  require<UsageError>(settings.trainer.max_duration.has_value(),
                      "{}: the recipe has no max_duration", settings.origin);
  const int ranks = settings.ranks()->world_size();
  if (const int64_t size = settings.train_batch_size.value_or(0); size % ranks != 0) {
    fail<UsageError>("{}: {} ranks cannot divide a train_batch_size of {}; {}{} would do",
                     settings.origin, ranks, size,
                     size > ranks ? fmt::format("{} or ", size - size % ranks) : "",
                     round_up(size, ranks));
  }
  check_text_recipe(settings);
  Context context = context_for(settings, true);
  data::DatasetPtr text;  // It comes before the model, which has an output for each of its classes.
  if (context.tokenizer) {
    text = open_dataset(settings, "train_dataset", settings.train_dataset, context);
    context.class_names = text->class_names();
  }
  TrainerOptions options = assemble_model(settings, context, true);
  check_methods_suit_task(settings, *options.model);
  freeze_parameters(settings, *options.model);
  if (context.tokenizer)
    options.callbacks.push_back(model_folder_writer(settings, context.tokenizer));
  options.hyperparameters = hyperparameters_of(settings);
  options.optimizer = make_optimizer(settings, *options.model);
  options.scheduler = make_scheduler(settings.schedulers);
  options.train_data_spec = make_data_spec(settings.train_data_spec);
  options.train_dataloader = LoaderMaker{settings, context, *options.model}(
      "train_dataset", settings.train_dataset, settings.train_batch_size, options.train_data_spec,
      text);
  if (options.profiler)
    options.profiler->trace_handlers = make_all<TraceHandlerPtr>(settings.trace_handlers);
  make_evaluators(settings, context, false, options);
  record_held_out_data(settings, options.model->metadata());
  return options;
}

TrainerOptions assemble_evaluation(const Settings& settings) {
  const Context context = context_of_weights(settings);
  TrainerOptions options = assemble_model(settings, context, false);
  make_evaluators(settings, context, true, options);
  return options;
}

Datasets assemble_datasets(const Settings& settings) {
  Context context = context_for(settings, true);
  const data::DatasetPtr training =
      open_dataset(settings, "train_dataset", settings.train_dataset, context);
  if (!settings.val_dataset.component) return {training};
  if (context.tokenizer) context.class_names = training->class_names();
  return {training, open_dataset(settings, "val_dataset", settings.val_dataset, context)};
}

InputPreparer assemble_preparer(const Settings& settings, bool is_for_many) {
  require<UsageError>(!settings.model.info.is_language_model,
                      "{} is a language model; for its answers, use stretto generate",
                      settings.origin);
  const DatasetSettings& dataset = settings.inference_dataset();
  Context shared = dataset.in(context_of_weights(settings));
  shared.is_one_of_many = is_for_many;
  if (!dataset.component || !dataset.component->info.reads_inputs) {
    fail<UsageError>(
        "{}: the recipe needs a val_dataset that says how to prepare an input, such as "
        "image_folder",
        settings.origin);
  }
  return [component = *dataset.component, shared](const std::vector<std::string>& inputs) {
    require<UsageError>(!inputs.empty(), "there is nothing to predict: name an input");
    Context context = shared;
    context.inputs = inputs;
    return make<data::DatasetPtr>(component, context);
  };
}

PredictorOptions assemble_predictor(const Settings& settings) {
  const TrainerOptions& options = settings.trainer;
  require<UsageError>(!options.load_path.empty(), "{}: a predictor needs weights; set load_path",
                      settings.origin);
  const Context context = context_of_weights(settings);
  const std::vector<AlgorithmPtr> algorithms = make_all<AlgorithmPtr>(settings.algorithms);
  return {.model = while_doing(
              "making the model",
              [&] { return tasks::make_model(settings.model, settings.task, context); }),
          .load_path = with_first_rank(options.load_path),
          .algorithms = {algorithms.begin(), algorithms.end()},
          .data_spec = data_spec_for_inputs(settings),
          .device = chosen_device(settings.device),
          .precision = options.precision,
          .load_strict = options.load_strict,
          .load_exclude_algorithms = options.load_exclude_algorithms,
          .registry = settings.options.registry};
}

}  // namespace stretto::recipes
