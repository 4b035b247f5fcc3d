#include "settings.h"

#include "stretto/runtime/devices.h"
#include "support/check.h"

namespace stretto::recipes {
namespace {

std::vector<Option> joined(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

std::vector<std::string> enum_names(DeviceChoice /*any*/) { return {"auto", "cpu", "gpu"}; }
std::vector<std::string> enum_names(Precision /*any*/) {
  return {"fp32", "tf32", "amp", "amp_bf16", "amp_fp16"};
}

std::vector<Option> Hardware::describe() {
  return {
      {"device", device, "auto takes a GPU if there is one"},
      {"precision", precision, "fp32 by default; the CPU computes tf32 as fp32, and has no amp"}};
}

Device Hardware::resolve() const {
  Device chosen = device == DeviceChoice::gpu ? Device::gpu() : Device::cpu();
  if (device == DeviceChoice::automatic) chosen = best_device();
  stretto::describe(chosen);  // Says why, if it cannot be used.
  const Precision wanted = precision.value_or(Precision::fp32);
  require<UsageError>(wanted <= Precision::tf32, "precision {} is not available on {}; use fp32",
                      enum_names(wanted).at(static_cast<size_t>(wanted)), chosen);
  return chosen;
}

std::vector<Option> DatasetSettings::describe(const Component& dataset) {
  return joined({{"datadir", datadir, "The directory with the files, or their archive"},
                 {"is_train", is_train, "Read the training split"},
                 {"shuffle", shuffle, "Use a new order in each epoch"},
                 {"drop_last", drop_last, "Leave out a short last batch"}},
                dataset.options);
}

std::vector<Option> GroupSettings::describe() {
  return {{"match",
           match,
           "Patterns such as *.bias; the first group to match a parameter's name takes it",
           {.required = true}}};
}

std::vector<Option> Settings::describe() {
  const Range sizes = Range::between(1, 1e9);
  const std::vector<Option> own{
      {"train_batch_size",
       train_batch_size,
       "Samples in each step",
       {.range = sizes, .aliases = {"total_batch_size"}}},
      {"eval_batch_size",
       eval_batch_size,
       "By default train_batch_size, or 256 without that",
       {.range = sizes}},
  };
  return joined(joined(trainer.describe(), own), hardware.describe());
}

std::vector<Option> Settings::describe_dataloader() {
  std::vector<Option> options = dataloader.describe();
  std::erase_if(options, [](const Option& option) {
    return option.name() != "num_workers" &&
           option.name() != "prefetch_factor";  // The others are set elsewhere.
  });
  return options;
}

}  // namespace stretto::recipes
