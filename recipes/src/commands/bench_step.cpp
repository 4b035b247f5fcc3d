#include <algorithm>
#include <fstream>

#include "commands/bench_target.h"
#include "commands/commands.h"
#include "commands/json_line.h"
#include "commands/kernel_usage.h"
#include "stretto/algorithms/blurpool.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/graph.h"
#include "support/check.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "support/views.h"

namespace stretto::recipes::commands {
namespace {

const Option* find_option(const std::vector<Option>& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found != options.end() ? &*found : nullptr;
}

/// A model goes by its own name, or by one of the choices for its `model_name`.
Component find_model(const Registry& registry, const std::string& name) {
  const auto plain = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == '_' || letter == '-'; });
    return lowercase(text);
  };
  std::vector<std::string> known;
  for (Component& model : registry.models.components()) {
    if (plain(known.emplace_back(model.info.name)) == plain(name)) return std::move(model);
    const Option* variants = find_option(model.options, "model_name");
    for (const std::string& variant :
         variants != nullptr ? variants->choices() : std::vector<std::string>()) {
      if (plain(known.emplace_back(variant)) != plain(name)) continue;
      variants->set({variant});
      return std::move(model);
    }
  }
  fail<UsageError>("unknown model {}; {}", in_quotes(name), suggestion(name, known));
}

Batch random_batch(const Component& model, const BenchStepOptions& options, Device device) {
  const auto count = [&](std::string_view name, int64_t usual) {
    const Option* option = find_option(model.options, name);
    return option != nullptr ? std::stoll(option->get().at(0)) : usual;
  };
  const int64_t channels = count("in_channels", 3);
  const int64_t usual_side = model.info.name == "resnet" ? 224 : channels == 1 ? 28 : 32;
  const int64_t side = options.image_size > 0 ? options.image_size : usual_side;
  return {.inputs = randn({options.batch_size, channels, side, side},
                          {.device = device, .layout = Layout::channels_last}),
          .targets = randint(count("num_classes", 10), {options.batch_size},
                             {.dtype = DType::int64, .device = device})};
}

/// On at most two images, so that only their shape can be at fault.
void check_sizes(nn::Model& model, const Batch& batch) try {
  const NoGrad no_grad;
  model(views::narrow(batch.inputs, 0, 0, std::min<int64_t>(batch.inputs.size(0), 2)));
} catch (const Error& error) {
  fail<UsageError>("the model needs a larger --image-size or --batch-size: {}", error.what());
}

/// Unlike getrusage's figure, this one is not inherited from the process that started us.
double peak_rss_mebibytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes / 1024;
}

}  // namespace

std::string bench_step(const BenchStepOptions& options, const Registry& registry) {
  const Component component = find_model(registry, options.model);
  const BenchTarget target(options.flags);
  const Device device = target.device;
  const Precision precision = target.precision;
  const KernelPolicyScope policy(
      {.tf32 = precision == Precision::tf32, .autotune = options.autotune});
  seed_all(0);
  const auto model = std::any_cast<nn::ModelPtr>(component.make({}));
  if (options.blurpool) algorithms::apply_blurpool(*model);
  model->train(!options.inference);
  model->to(device);
  const Batch batch = random_batch(component, options, device);
  const auto optimizer = optim::decoupled_sgdw(model->parameters(),
                                               {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4});

  if (options.image_size > 0) check_sizes(*model, batch);

  optim::LossScaler scaler(device);
  const auto run_step = [&] {
    const Autocast autocast(narrow_type(precision));
    if (options.inference) {
      const NoGrad no_grad;
      model->forward_batch(batch);
      return;
    }
    optimizer->zero_grad();
    const Tensor loss = model->loss(model->forward_batch(batch), batch);
    (precision == Precision::amp_fp16 ? scaler.scale(loss) : loss).backward();
    precision == Precision::amp_fp16 ? scaler.step(*optimizer) : optimizer->step();
  };
  std::optional<Graph> graph;
  if (options.capture_graphs && !device.is_cpu()) {
    run_step();
    graph.emplace(device, run_step);
  }

  std::vector<double> seconds;
  for (int64_t step = -options.warmup_steps; step < options.steps; ++step) {
    const Stopwatch stopwatch;
    graph ? graph->replay() : run_step();
    synchronize(device);
    if (step >= 0) seconds.push_back(stopwatch.seconds());
  }
  std::ranges::sort(seconds);
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  const auto samples = static_cast<double>(options.batch_size);
  Json result{
      {"model", options.model},
      {"batch_size", options.batch_size},
      {"image_size", batch.inputs.size(2)},
      {"steps", options.steps},
      {"precision", to_string(precision)},
      {"inference", options.inference},
      {"blurpool", options.blurpool},
      {"graph", graph.has_value()},
      {"samples_per_sec", samples / median},
      {"slowest_samples_per_sec", samples / seconds.back()},
      {"fastest_samples_per_sec", samples / seconds.front()},
      {"peak_rss_mb", peak_rss_mebibytes()},
      {"peak_tensor_mb", static_cast<double>(memory_stats(device).peak_allocated_bytes) * 0x1p-20},
      {"device", describe(device)}};
  report_kernel_usage(device, result);
  return json_line(result);
}

}  // namespace stretto::recipes::commands
