#include <array>

#include "stretto/algorithms/blurpool.h"
#include "stretto/algorithms/label_smoothing.h"
#include "stretto/algorithms/progressive_resizing.h"
#include "stretto/nn/models.h"
#include "stretto/recipes/registry.h"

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
  const auto add = [&]<class Options>(const ComponentInfo& info,
                                      optim::Scheduler (*make)(const Options&)) {
    schedulers.add<Options>(info, make);
  };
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
  const auto add = [&]<class Options>(const ComponentInfo& info,
                                      AlgorithmPtr (*make)(const Options&)) {
    catalog.add<Options>(info, make);
  };
  add({"blurpool", "Blurs before each downsampling"}, algorithms::blurpool);
  add({"label_smoothing", "Spreads a little of each target over all classes"},
      algorithms::label_smoothing);
  add({"progressive_resizing", "Trains on small images first"}, algorithms::progressive_resizing);
}

void add_loggers(Catalog<LoggerDestinationPtr>& loggers) {
  loggers.add({"progress_bar", "Progress, rate and time left, on standard error", {"tqdm"}},
              [](NoOptions) { return progress_bar(); });
  loggers.add({"in_memory", "Keeps every record, for a program to read"},
              [](NoOptions) { return in_memory_logger(); });
}

}  // namespace

Registry builtin_registry() {
  Registry registry;
  add_models(registry.models);
  add_datasets(registry.datasets);
  add_optimizers(registry.optimizers);
  add_schedulers(registry.schedulers);
  add_algorithms(registry.algorithms);
  add_loggers(registry.loggers);
  return registry;
}

}  // namespace stretto::recipes
