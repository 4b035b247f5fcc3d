#include "gpu/training.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

TrainerOptions captured_run(const TempDir& directory) {
  TrainerOptions options = run_with_everything(directory.path(), "4ep", gpu);
  options.precision = Precision::amp_fp16;
  options.loss_scaler = {.init_scale = 1e6, .growth_interval = 2};
  options.grad_clip_norm = 0.3;
  options.capture_graphs = options.deterministic_mode = options.autoresume = true;
  return options;
}

}  // namespace

TEST_CASE(
    "a GPU's run with graphs, clipping and a loss scaler resumes to the same bits, and on the CPU "
    "too") {
  const TempDir whole;
  const TempDir directory;
  const TrainerOptions unbroken = captured_run(whole);
  Trainer(unbroken).fit();
  for (const int pause : {3, 5, 6}) {
    TrainerOptions options = captured_run(directory);
    pause_at(options, pause);
    Trainer(options).fit();
  }
  const TrainerOptions last = captured_run(directory);
  Trainer(last).fit();
  CHECK(relative_error(all_weights(*last.model), all_weights(*unbroken.model)) == 0);
  CHECK(timeless_rows(directory.read("metrics.jsonl")) ==
        timeless_rows(whole.read("metrics.jsonl")));

  TrainerOptions on_cpu = captured_run(directory);
  on_cpu.device = Device::cpu();
  CHECK(Trainer(on_cpu).state().changed_settings.at(0) == "device: gpu:0 -> cpu");
  CHECK(relative_error(all_weights(*on_cpu.model), all_weights(*unbroken.model)) == 0);
}

TEST_CASE("the monitors and the further metrics give the CPU's values, and leave graphs on") {
  const auto log_of = [](Device device) {
    TrainerOptions options = tiny_run("3ep");
    auto log = in_memory_logger();
    options.optimizer = optim::radam(options.model->parameters());
    options.callbacks = {callbacks::optimizer_monitor({.batch_log_interval = 2}),
                         callbacks::lr_monitor()};
    options.loggers = {log};
    options.metrics = {metrics::accuracy({.top_k = 3}), metrics::confusion_matrix()};
    options.device = device;
    options.train_data_spec = normalize_on_device({.mean = {0.1, 0.2, 0.3}});
    options.precision = Precision::fp32;
    options.capture_graphs = options.compute_training_metrics = true;
    Trainer(options).fit();
    Doubles values;
    for (const LogRecord& record : log->records()) {
      for (const auto& [key, value] : record.values) values.push_back(value);
    }
    return tensor(values);
  };
  const Messages messages;
  CHECK(relative_error(log_of(gpu), log_of(Device::cpu())) < 1e-6);
  CHECK(messages.text.empty());
}

TEST_CASE("a profile of a GPU times each kernel there, and graphs go on afterwards") {
  struct DeviceTimes : TraceHandler {
    void handle(const Trace& trace, const State& /*state*/) override {
      for (const TraceSpan& span : trace.spans) {
        if (span.category == "op")
          ++(span.device_start && span.device_seconds >= 0 ? timed : untimed);
      }
    }
    int timed = 0;
    int untimed = 0;
  };
  const auto times = std::make_shared<DeviceTimes>();
  const auto host_steps = std::make_shared<HostSteps>();
  TrainerOptions options = tiny_run("1ep");
  options.train_dataloader = data::loader(options.train_dataloader->dataset(), {.batch_size = 1});
  options.callbacks = {host_steps};
  options.device = gpu;
  options.profiler = {.trace_handlers = {times}, .skip_first = 3, .active = 1};
  options.capture_graphs = true;
  Trainer(options).fit();
  CHECK((times->timed > 10 && times->untimed == 0 && host_steps->count == 4));
}

}  // namespace stretto::testing
