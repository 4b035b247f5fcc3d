#include "settings.h"

#include "stretto/runtime/devices.h"
#include "stretto/runtime/ranks.h"

namespace stretto::recipes {

std::vector<Option> joined(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> enum_names(DeviceChoice /*any*/) { return {"auto", "cpu", "gpu"}; }

Device chosen_device(DeviceChoice choice, const CommunicatorPtr& ranks) {
  if (choice == DeviceChoice::cpu) return Device::cpu();
  const Device best = ranks ? best_device(ranks->ranks().local_rank) : best_device();
  return best.is_cpu() && choice == DeviceChoice::gpu ? Device::gpu() : best;
}

std::vector<Option> DatasetSettings::describe(const Component& dataset) {
  return joined({{"datadir", datadir,
                  "The directory with the files; or CIFAR's archive, or one file of text"},
                 {"is_train", is_train, "Read the training split"},
                 {"shuffle", shuffle, "Use a new order in each epoch"},
                 {"drop_last", drop_last, "Leave out a short last batch"}},
                dataset.options);
}

Context DatasetSettings::in(Context shared) const {
  shared.datadir = datadir;
  shared.shares_datadir = shares_datadir;
  shared.split = is_train ? Split::train : Split::test;
  return shared;
}

std::vector<Option> TokenizerSettings::describe() {
  return joined(
      {{"type", type, "One of the tokenizers, whose options go here too; by default the first"},
       {"vocab", vocab,
        "A tokenizer's file, or its folder. One that lies with the weights comes first"},
       {"vocab_size",
        vocab_size,
        "Without either, learn a vocabulary of this many tokens from the training text",
        {.range = Range::between(16, 1 << 20)}}},
      format.options);
}

std::vector<Option> GroupSettings::describe() {
  return {{"match",
           match,
           "Patterns such as *.bias; the first group to match a parameter's name takes it",
           {.required = true}}};
}

std::vector<Option> EvaluatorSettings::describe() {
  return joined(evaluator.describe(),
                {{"eval_batch_size",
                  batch_size,
                  "By default the recipe's",
                  {.range = Range::between(1, 1e9), .aliases = {"batch_size"}}}});
}

CommunicatorPtr Settings::ranks() const {
  return options.communicator ? options.communicator : launched_ranks();
}

bool Settings::reads_text() const {
  const auto is_of_text = [](const DatasetSettings& dataset) {
    return dataset.component && dataset.component->info.reads_text;
  };
  return is_of_text(train_dataset) || is_of_text(val_dataset) ||
         std::ranges::any_of(evaluators, is_of_text, &EvaluatorSettings::dataset);
}

std::vector<Option> Settings::describe() {
  const Range sizes = Range::between(1, 1e9);
  const std::vector<Option> own{
      {"train_batch_size",
       train_batch_size,
       "Samples in each step, over all ranks",
       {.range = sizes, .aliases = {"total_batch_size"}}},
      {"eval_batch_size",
       eval_batch_size,
       "By default train_batch_size, or 256 without that",
       {.range = sizes}},
      {"balance", balance,
       "Make rare classes count as much as common ones, in the loss or by drawing them more often"},
      {"freeze", freeze, "Patterns such as layer1.*, for the parameters that are not trained"},
      {"device",
       device,
       "auto takes a GPU if there is one",
       {.spellings = {{"cuda", "gpu"}, {"cuda:0", "gpu"}}}},
      {"progress_bar", progress_bar,
       "By default on, unless loggers is empty or has a console logger"},
  };
  return joined(trainer.describe(), own);
}

std::vector<Option> Settings::describe_dataloader() {
  std::vector<Option> options = dataloader.describe();
  std::erase_if(options, [](const Option& option) {
    // These are set elsewhere.
    return option.name() == "batch_size" || option.name() == "shuffle" ||
           option.name() == "drop_last" || option.name() == "seed";
  });
  return options;
}

}  // namespace stretto::recipes
