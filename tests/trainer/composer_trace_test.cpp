#include "stretto/trainer/callbacks.h"
#include "testing/golden.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

class RunTrace : public LoggerDestination {
 public:
  void run_event(Event event, State& /*state*/, Logger& /*logger*/) override {
    events.push_back(to_string(event));
  }
  void log_metrics(const LogRecord& record) override {
    for (const auto& [key, value] : record.values) logged[key][record.timestamp.batch] = value;
  }

  Strings events;
  std::map<std::string, std::map<int64_t, double>> logged;
};

/// Composer's classifier wraps the network as "module", and its metric has a longer name.
std::string our_key(std::string key) {
  for (const std::string_view extra : {"module.", "Multiclass"}) {
    if (const size_t at = key.find(extra); at != std::string::npos) key.erase(at, extra.size());
  }
  return key;
}

}  // namespace

TEST_CASE("a two-epoch run has Composer's events, and logs its keys at its steps with its values") {
  const auto trace = std::make_shared<RunTrace>();
  TrainerOptions options = tiny_run("2ep");
  options.eval_dataloader = nullptr;
  options.evaluators = {
      {.dataloader = tiny_loader(), .device_eval_microbatch_size = 2},
      {.label = "often", .dataloader = tiny_loader(2, 2), .eval_interval = "3ba"}};
  options.optimizer =
      optim::decoupled_adamw(options.model->parameters(), {.lr = 0.05, .weight_decay = 0});
  options.callbacks = {callbacks::speed_monitor({.window_size = 2}), callbacks::lr_monitor(),
                       callbacks::optimizer_monitor({.batch_log_interval = 2}),
                       callbacks::runtime_estimator()};
  options.loggers = {trace};
  options.iteration_length = "2ep";
  options.device_train_microbatch_size = 3;
  options.grad_clip_norm = 0.3;
  options.compute_training_metrics = true;
  Trainer trainer(options);
  trainer.fit();
  trainer.predict();

  json golden = read_golden("trace");
  CHECK(trace->events == golden["events"].get<Strings>());
  golden.erase("events");
  CHECK(trace->logged.erase("metrics/train/CrossEntropy") ==
        1);  // Composer has it only for evaluation.
  CHECK(trace->logged.size() == golden.size());
  for (const auto& entry : golden.items()) {
    CAPTURE(entry.key());
    const std::map<int64_t, double>& ours = trace->logged[our_key(entry.key())];
    REQUIRE(ours.size() == entry.value().size());
    for (const json& point : entry.value()) {
      const double value = ours.at(point[0]);
      CHECK((point[1].is_null()
                 ? value >= 0
                 : std::abs(value - point[1].get<double>()) <= 1e-5 * std::abs(value)));
    }
  }
}

TEST_CASE("top-k accuracy and the confusion matrix are those of torchmetrics") {
  std::vector<int64_t> labels = label_pattern({50}, 1, 6).to_vector<int64_t>();
  for (size_t i = 0; i < labels.size(); i += 7) labels[i] = -100;
  const auto log = in_memory_logger();
  Trainer trainer(
      {.model = nn::classifier(nn::dropout(0)),
       .eval_dataloader = data::loader(data::tensors(float_pattern({50, 6}, 0), tensor(labels)),
                                       {.batch_size = 16}),
       .loggers = {log},
       .metrics = {metrics::accuracy({.top_k = 3}), metrics::accuracy({.top_k = 9}),
                   metrics::confusion_matrix()}});
  const json golden = read_golden("metrics");
  CHECK(trainer.eval().at("Top3Accuracy") == doctest::Approx(golden["top_3"].get<double>()));
  CHECK(trainer.state().eval_metric("Top9Accuracy") == 1);
  CHECK(trainer.state().eval_table("ConfusionMatrix").to_vector<int64_t>() ==
        golden["confusion"].get<Integers>());
  CHECK(log->records().back().values.at("metrics/eval/ConfusionMatrix/2/1") ==
        golden["confusion"][13]);
}

}  // namespace stretto::testing
