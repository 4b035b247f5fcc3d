#include <array>

#include "stretto/algorithms/blurpool.h"
#include "stretto/algorithms/label_smoothing.h"
#include "stretto/algorithms/progressive_resizing.h"
#include "stretto/nn/models.h"
#include "stretto/recipes/registry.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/remote_loggers.h"

namespace stretto::recipes {
namespace {

constexpr std::array<int64_t, 6> resnet_depths{9, 20, 32, 44, 56, 110};

enum class ResNetName : uint8_t {
  resnet_9,
  resnet_20,
  resnet_32,
  resnet_44,
  resnet_56,
  resnet_110
};

std::vector<std::string> enum_names(ResNetName /*any*/) {
  return {"resnet_9", "resnet_20", "resnet_32", "resnet_44", "resnet_56", "resnet_110"};
}

struct NamedResNet {
  ResNetName model_name = ResNetName::resnet_56;
  nn::ResNetCifarOptions options{};

  std::vector<Option> describe() {
    std::vector<Option> list = options.describe();
    list.insert(list.begin(), Option("model_name", model_name, "Which depth"));
    return list;
  }
};

/// Adds components by the functions that make them, from which it takes the type of their options.
template <class Product>
auto adder_for(Catalog<Product>& catalog) {
  return
      [&catalog]<class... Options>(const ComponentInfo& info, Product (*make)(const Options&...)) {
        if constexpr (sizeof...(Options) == 0) {
          catalog.add(info, [make](NoOptions) { return make(); });
        } else {
          catalog.template add<Options...>(info, make);
        }
      };
}

void add_models(Catalog<nn::ModelPtr>& models) {
  models.add<NamedResNet>({"resnet_cifar",
                           "The ResNets for small images",
                           {"resnet56_cifar10", "composer_resnet_cifar"}},
                          [](NamedResNet named) {
                            named.options.depth =
                                resnet_depths.at(static_cast<size_t>(named.model_name));
                            return nn::resnet_cifar(named.options);
                          });
  models.add<nn::MnistClassifierOptions>(
      {"mnist_classifier", "Two convolutions and two linear layers", {"mnist_model"}},
      nn::mnist_classifier);
}

void add_datasets(Catalog<data::DatasetPtr>& datasets) {
  const auto add = [&](const ComponentInfo& info, decltype(&data::cifar10) open,
                       const data::ImageOptions& defaults) {
    datasets.add<data::ImageOptions>(
        info,
        [open](const data::ImageOptions& options, const Context& context) {
          return open(context.datadir, context.split, options);
        },
        defaults);
  };
  add({"cifar10",
       "60,000 colour images of 10 classes, in the binary version",
       {},
       {{"augment", "true"}}},
      data::cifar10, data::cifar10_defaults());
  add({"cifar100",
       "60,000 colour images of 100 classes, in the binary version",
       {},
       {{"augment", "true"}}},
      data::cifar100, data::cifar100_defaults());
  add({"mnist", "70,000 handwritten digits"}, data::mnist, data::mnist_defaults());
  add({"fashion_mnist", "70,000 grey images of clothes"}, data::fashion_mnist,
      data::mnist_defaults());
  datasets.add<data::SyntheticOptions>(
      {"synthetic", "Noise with random labels, for trying and timing a run"}, data::synthetic);
}

void add_optimizers(Catalog<optim::UpdateRule>& optimizers) {
  const auto as_rule = [](const auto& options) { return optim::UpdateRule(options); };
  optimizers.add<optim::DecoupledSgdwOptions>(
      {"decoupled_sgdw", "SGD whose weight decay does not depend on the rate"}, as_rule);
  optimizers.add<optim::DecoupledAdamwOptions>(
      {"decoupled_adamw", "Adam whose weight decay does not depend on the rate"}, as_rule);
  optimizers.add<optim::SgdOptions>({"sgd", "PyTorch's SGD"}, as_rule);
  optimizers.add<optim::AdamOptions>({"adam", "PyTorch's Adam"}, as_rule);
  optimizers.add<optim::AdamwOptions>({"adamw", "PyTorch's AdamW"}, as_rule);
  optimizers.add<optim::RadamOptions>({"radam", "PyTorch's RAdam: Adam that needs no warm-up"},
                                      as_rule);
  optimizers.add<optim::RmspropOptions>({"rmsprop", "PyTorch's RMSprop"}, as_rule);
}

void add_schedulers(Catalog<optim::Scheduler>& schedulers) {
  const auto add = adder_for(schedulers);
  add({"step", "Drops by gamma at even intervals"}, optim::step);
  add({"multistep", "Drops by gamma at each milestone"}, optim::multistep);
  add({"constant", "A fixed factor until t_max, and then 1"}, optim::constant);
  add({"linear_decay", "A straight line from alpha_i to alpha_f", {"linear"}}, optim::linear);
  add({"exponential", "Shrinks smoothly, by gamma in each period"}, optim::exponential);
  add({"cosine_decay", "Half a cosine from 1 to alpha_f", {"cosine_annealing"}},
      optim::cosine_annealing);
  add({"cosine_warmrestart", "Cosine decay, again and again", {"cosine_annealing_warm_restarts"}},
      optim::cosine_annealing_warm_restarts);
  add({"polynomial", "A power curve from 1 to alpha_f"}, optim::polynomial);
  add({"multistep_with_warmup", "A warm-up, and then multistep"}, optim::multistep_with_warmup);
  add({"linear_decay_with_warmup", "A warm-up, and then linear_decay", {"linear_with_warmup"}},
      optim::linear_with_warmup);
  add({"constant_with_warmup", "A warm-up, and then a fixed factor"}, optim::constant_with_warmup);
  add({"cosine_decay_with_warmup",
       "A warm-up, and then cosine_decay",
       {"cosine_annealing_with_warmup"}},
      optim::cosine_annealing_with_warmup);
  add({"polynomial_with_warmup", "A warm-up, and then polynomial"}, optim::polynomial_with_warmup);
  add({"warmup", "A warm-up alone, to list beside another scheduler"}, optim::warmup);
}

void add_algorithms(Catalog<AlgorithmPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"blurpool", "Blurs before each downsampling"}, algorithms::blurpool);
  add({"label_smoothing", "Spreads a little of each target over all classes"},
      algorithms::label_smoothing);
  add({"progressive_resizing", "Trains on small images first"}, algorithms::progressive_resizing);
}

void add_callbacks(Catalog<CallbackPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"speed_monitor", "Logs throughput and the clocks"}, callbacks::speed_monitor);
  add({"runtime_estimator", "Logs the time that is left"}, callbacks::runtime_estimator);
  add({"lr_monitor", "Logs each group's learning rate"}, callbacks::lr_monitor);
  add({"memory_monitor", "Logs the memory that tensors hold and reserve"},
      callbacks::memory_monitor);
  add({"optimizer_monitor", "Logs the norms of the gradients", {"grad_monitor"}},
      callbacks::optimizer_monitor);
  add({"nan_monitor", "Fails at once on a loss that is not finite, and says where that began"},
      callbacks::nan_monitor);
  add({"early_stopper", "Stops when a metric no longer improves"}, callbacks::early_stopper);
  add({"threshold_stopper", "Stops when a metric is good enough"}, callbacks::threshold_stopper);
}

void add_loggers(Catalog<LoggerDestinationPtr>& loggers) {
  const auto add = adder_for(loggers);
  add({"progress_bar", "Progress, rate and time left, on standard error", {"tqdm"}}, progress_bar);
  add({"console", "Prints the latest values on one line"}, console_logger);
  add({"file", "A text log of values and messages"}, file_logger);
  loggers.add({"in_memory", "Keeps every record, for a program to read"},
              [](NoOptions) { return in_memory_logger(); });
  add({"tensorboard", "Writes event files for TensorBoard"}, tensorboard_logger);
  add({"mlflow", "Sends to an MLflow tracking server"}, mlflow_logger);
  add({"wandb", "Sends to Weights & Biases, with WANDB_API_KEY"}, wandb_logger);
  add({"comet", "Sends to Comet, with COMET_API_KEY", {"cometml", "comet_ml"}}, comet_logger);
}

void add_metrics(Catalog<MetricPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"accuracy",
       "Logged as Accuracy, or as Top5Accuracy and the like",
       {"Accuracy", "MulticlassAccuracy"}},
      metrics::accuracy);
  add({"cross_entropy", "Logged as CrossEntropy", {"CrossEntropy"}}, metrics::cross_entropy);
  add({"confusion_matrix",
       "Counts, with a row for each target and a column for each prediction",
       {"ConfusionMatrix"}},
      metrics::confusion_matrix);
}

void add_trace_handlers(Catalog<TraceHandlerPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"json", "Writes traces in Chrome's format"}, json_trace_handler);
  add({"table", "Prints where the time went"}, trace_table);
}

}  // namespace

Registry builtin_registry() {
  Registry registry;
  add_models(registry.models);
  add_datasets(registry.datasets);
  add_optimizers(registry.optimizers);
  add_schedulers(registry.schedulers);
  add_algorithms(registry.algorithms);
  add_callbacks(registry.callbacks);
  add_loggers(registry.loggers);
  add_metrics(registry.metrics);
  adder_for(registry.data_specs)({"normalize", "Makes the inputs (x - mean) / std, on the device"},
                                 normalize_on_device);
  add_trace_handlers(registry.trace_handlers);
  return registry;
}

}  // namespace stretto::recipes
