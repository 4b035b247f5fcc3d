#include <algorithm>
#include <fstream>

#include "commands/bench_inputs.h"
#include "commands/bench_target.h"
#include "commands/commands.h"
#include "commands/json_line.h"
#include "commands/kernel_usage.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "core/stopwatch.h"
#include "core/token_batch.h"
#include "stretto/algorithms/blurpool.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/graph.h"

namespace stretto::recipes::commands {
namespace {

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
  make_room_for(options.seq_length, component);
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
  const bool is_text = takes_text(component);
  require<UsageError>(
      !is_text || !options.capture_graphs,
      "--capture-graphs is not for a model of text, whose work depends on each batch");
  const Batch batch =
      is_text
          ? random_tokens(component, model->task() == "masked_language_modeling", options, device)
          : random_images(component, options, device);
  const auto optimizer =
      is_text ? optim::adamw(model->parameters(), {.lr = 1e-4})
              : optim::decoupled_sgdw(model->parameters(),
                                      {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4});
  if (options.image_size > 0 && !is_text) check_sizes(*model, batch);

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
      {is_text ? "seq_length" : "image_size", batch.inputs.size(-1)},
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
  if (is_text) result["tokens_per_sec"] = static_cast<double>(count_real_tokens(batch)) / median;
  report_kernel_usage(device, result);
  return json_line(result);
}

}  // namespace stretto::recipes::commands
