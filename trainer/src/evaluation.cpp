#include "evaluation.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "batches.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/stopwatch.h"
#include "guest/memory_meter.h"
#include "io/cancellation.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/streams.h"
#include "tasks/metric_set.h"

namespace stretto {
namespace {

constexpr int64_t largest_logged_table = 1024;

/// Evaluation mode for a scope. Each module then gets back its own mode, so frozen norms stay
/// frozen. Random numbers come from a fork, so that when evaluations happen cannot change training.
class EvalMode {
 public:
  explicit EvalMode(const nn::ModelPtr& model) : modes_(*model) {
    default_generator() = generator_.fork(generator_.position());
    model->eval();
  }
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode() { default_generator() = generator_; }

 private:
  nn::ModeScope modes_;
  Generator generator_ = default_generator();
  NoGrad no_grad_;
};

/// With "auto", `size` is halved when memory runs out. No piece then counts twice.
void evaluate_batch(Engine& engine, Evaluator& evaluator, int64_t& size) {
  State& state = engine.state();
  const DataSpec& spec = evaluator.data_spec;
  const Batch whole = state.batch;
  for (std::deque<Batch> pieces{whole}; !pieces.empty();) {
    const std::vector<Batch> smaller = microbatches_of(pieces.front(), size, spec);
    pieces.pop_front();
    pieces.insert(pieces.begin(), smaller.begin(), smaller.end());
    state.batch = pieces.front();
    state.set_outputs({});
    try {
      const MemoryMeter::Step metered;
      engine.run(Event::eval_before_forward);
      state.set_outputs(in_precision(state, [&] { return (*state.model)(state.batch); }));
    } catch (const OutOfMemory&) {
      size = std::min(size, samples_in(pieces.front(), spec)) / 2;
      if (size == 0 || !evaluator.device_eval_microbatch_size.value_or(1).is_auto()) throw;
      empty_cache(state.device);
      continue;
    }
    engine.run(Event::eval_after_forward);
    in_precision(state, [&] {
      update_metrics(evaluator.metrics, state.model, state.all_outputs(), state.batch);
    });
    pieces.pop_front();
  }
  state.batch = whole;
}

void pool_results(Engine& engine, Evaluator& evaluator, int64_t microbatch_size) {
  State& state = engine.state();
  Timestamp& counted = state.eval_timestamp;
  const bool has_evaluated = counted.batch > 0;
  if (!has_evaluated) {  // Its metrics do not know the shapes of their totals yet.
    state.batch = fetch_stand_in(state, *evaluator.dataloader, evaluator.data_spec, {0, 0, 1});
    evaluate_batch(engine, evaluator, microbatch_size);
  }
  Communicator& ranks = *state.communicator;
  sum_over_ranks(evaluator.metrics, ranks, has_evaluated);
  counted.batch = counted.batch_in_epoch = reduced(ranks, counted.batch, ReduceBy::max);
  counted.sample = counted.sample_in_epoch = reduced(ranks, counted.sample, ReduceBy::sum);
  counted.token = counted.token_in_epoch = reduced(ranks, counted.token, ReduceBy::sum);
}

/// Each cell under `name` and its indices, as in "ConfusionMatrix/3/5".
void add_cells(const std::string& name, const Tensor& table,
               std::map<std::string, LateScalar>& values) {
  const std::vector<double> cells = table.to_vector<double>();
  for (int64_t cell = 0; cell < std::ssize(cells); ++cell) {
    std::string key = name;
    for (int dim = 0; dim < table.dim(); ++dim)
      key += fmt::format("/{}", cell / strides_for(table.shape())[dim] % table.size(dim));
    values.emplace(key, cells[cell]);
  }
}

/// Puts the results in the state, and returns what is to be logged.
std::map<std::string, LateScalar> gather_results(State& state, const Evaluator& evaluator) {
  std::map<std::string, LateScalar> values;
  for (const auto& [name, result] : compute_metrics(evaluator.metrics)) {
    if (result.numel() != 1) {
      const Tensor& table = state.eval_tables[evaluator.label][name] =
          clone(to(result, Device::cpu()));
      if (table.numel() <= largest_logged_table) add_cells(name, table, values);
      continue;
    }
    const double value = state.eval_metrics[evaluator.label][name] = result.item();
    if (!std::isfinite(value))
      warn("{}/{} is not finite; the model may have diverged", evaluator.label, name);
    values.emplace(name, value);
  }
  return values;
}

}  // namespace

void log_metric_values(Logger& logger, const std::string& label,
                       const std::map<std::string, LateScalar>& values, LogLevel level) {
  const std::string prefix = "metrics/" + label + "/";
  for (const auto& [name, value] : values) logger.log_metrics({{prefix + name, value}}, level);
}

void evaluate(Engine& engine, Evaluator evaluator, const std::stop_token& stop,
              const std::function<void()>& before_batch) {
  State& state = engine.state();
  const ProfileRange range(state.device, "evaluation");
  const EvalMode eval_mode(state.model);
  Stopwatch stopwatch;
  engine.logger().end_record();
  state.eval_label = evaluator.label;
  state.eval_timestamp = {};
  Communicator& ranks = *state.communicator;
  evaluator.dataloader = divided(evaluator.dataloader, ranks);
  state.eval_batches =
      batches_to_use(*evaluator.dataloader, evaluator.subset_num_batches.value_or(-1));
  engine.run(Event::eval_start);
  reset_metrics(evaluator.metrics);

  int64_t microbatch_size =
      evaluator.device_eval_microbatch_size.value_or("auto").value_or(INT64_MAX);
  const int64_t longest = reduced(ranks, state.eval_batches, ReduceBy::max);
  bool has_given_up = false;
  for (int64_t index = 0; index < longest; ++index) {
    if (before_batch) before_batch();
    if (index >= state.eval_batches) continue;
    std::optional<Batch> batch;
    has_given_up = !data::finishes_unless_stopped(stop, [&] {
      batch =
          fetch(state, *evaluator.dataloader, evaluator.data_spec, {0, index, state.eval_batches});
    });
    if (!batch) continue;
    state.batch = *batch;
    const int64_t samples = samples_in(state.batch, evaluator.data_spec);
    const int64_t tokens = tokens_in(state.batch, evaluator.data_spec);
    engine.run(Event::eval_batch_start);
    evaluate_batch(engine, evaluator, microbatch_size);
    state.eval_timestamp.finish_batch(samples, tokens, stopwatch.lap());
    engine.run(Event::eval_batch_end);
  }
  if (on_any_rank(ranks, has_given_up)) before_batch();
  if (ranks.world_size() > 1) pool_results(engine, evaluator, microbatch_size);

  const std::map<std::string, LateScalar> values = gather_results(state, evaluator);
  state.eval_seconds += of_first_rank(ranks, state.eval_timestamp.total_wct + stopwatch.lap());
  const bool is_final = state.status != FitStatus::running || state.progress() >= 1;
  log_metric_values(engine.logger(), evaluator.label, values,
                    is_final ? LogLevel::fit : LogLevel::epoch);
  engine.logger().flush();
  engine.run(Event::eval_end);
  engine.logger().end_record();
}

std::vector<Tensor> predict(Engine& engine, const PredictOptions& options) {
  State& state = engine.state();
  const EvalMode eval_mode(state.model);
  Stopwatch stopwatch;
  state.predict_timestamp = {};
  const data::LoaderPtr loader = divided(options.dataloader, *state.communicator);
  state.eval_batches = batches_to_use(*loader, options.subset_num_batches);
  engine.run(Event::predict_start);
  std::vector<Tensor> outputs;
  for (int64_t index = 0; index < state.eval_batches; ++index) {
    const std::optional<Batch> batch =
        fetch(state, *loader, options.data_spec, {0, index, state.eval_batches});
    if (!batch) continue;
    state.batch = *batch;
    const int64_t samples = samples_in(state.batch, options.data_spec);
    const int64_t tokens = tokens_in(state.batch, options.data_spec);
    engine.run(Event::predict_batch_start);
    engine.run(Event::predict_before_forward);
    state.set_outputs(in_precision(state, [&] { return (*state.model)(state.batch); }));
    engine.run(Event::predict_after_forward);
    if (options.return_outputs) outputs.push_back(to(state.outputs, Device::cpu()));
    state.predict_timestamp.finish_batch(samples, tokens, stopwatch.lap());
    engine.run(Event::predict_batch_end);
  }
  engine.run(Event::predict_end);
  return outputs;
}

}  // namespace stretto
