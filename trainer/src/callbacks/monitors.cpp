#include "core/check.h"
#include "core/collectives.h"
#include "optimizers.h"
#include "stretto/autograd/ops.h"
#include "stretto/distributed/sharding.h"
#include "stretto/runtime/devices.h"
#include "stretto/trainer/callbacks.h"

namespace stretto::callbacks {
namespace {

class LRMonitor : public Callback {
 public:
  bool uses(Event event) const override { return event == Event::batch_end; }

  void run_event(Event /*event*/, State& state, Logger& logger) override {
    for (const OptimizerGroup& one : groups_of(state)) {
      const std::string name = one.name.empty() ? std::string(one.group().rule.name()) : one.name;
      logger.log_metrics({{fmt::format("lr-{}/group{}", name, one.index), one.lr()}});
    }
  }
};

class MemoryMonitor : public Callback {
 public:
  bool uses(Event event) const override { return event == Event::batch_end; }

  void run_event(Event /*event*/, State& state, Logger& logger) override {
    const MemoryStats memory = memory_stats(state.device);
    const auto gigabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e9; };
    logger.log_metrics({{"memory/current_allocated_mem", gigabytes(memory.allocated_bytes)},
                        {"memory/peak_allocated_mem", gigabytes(memory.peak_allocated_bytes)},
                        {"memory/current_reserved_mem", gigabytes(memory.reserved_bytes)},
                        {"memory/peak_reserved_mem", gigabytes(memory.peak_reserved_bytes)},
                        {"memory/alloc_retries", static_cast<double>(memory.allocation_retries)}});
  }
};

Tensor sum_of_squares(const Tensor& x) {
  return sum(square(to(x.detach(), promote(x.dtype(), DType::float32))));
}

class OptimizerMonitor : public Callback {
 public:
  explicit OptimizerMonitor(const OptimizerMonitorOptions& options)
      : options_(checked("optimizer_monitor", options)) {}

  bool uses(Event event) const override {
    return event == Event::batch_start || event == Event::batch_end;
  }

  void run_event(Event event, State& state, Logger& logger) override {
    const int64_t batches = state.timestamp.batch + (event == Event::batch_start ? 1 : 0);
    if (batches % options_.batch_log_interval != 0) return;
    if (event == Event::batch_end) return log_norms(state, logger);
    if (options_.log_optimizer_metrics) remember_weights(state);
  }

 private:
  struct Before {
    Tensor weights;
    Tensor moment;  // A view, so the step changes it. Under ZeRO, this rank's rows.
  };

  void remember_weights(const State& state) {
    std::vector<StateDict> states = optimizer_states(state);
    const nn::Named<Tensor> named = state.model->named_parameters();
    auto kept = states.begin();
    for (const Tensor& parameter : optimized_parameters(state)) {
      const Tensor moment = (*kept++)["exp_avg"];
      if (!on_any_rank(*state.communicator, moment.defined())) continue;
      for (const auto& [name, own] : named) {
        if (own.is(parameter))
          before_[name] = {clone(distributed::own_rows(parameter).values), moment};
      }
    }
  }

  void log_norms(const State& state, Logger& logger) {
    const auto log = [&](const char* what, const std::string& name, const Tensor& squares) {
      logger.log_metrics({{fmt::format("l2_norm/{}/{}", what, name), sqrt(squares)}});
    };
    const int64_t zero_stage = state.optimizer->distribution().zero_stage;
    for (const NamedOptimizer& one : optimizers_of(state)) {
      if (zero_stage == 2) one.optimizer->flat();  // Brings back each grad().
    }
    Tensor total = zeros({}, {.device = state.device});
    for (const auto& [name, parameter] : state.model->named_parameters()) {
      const auto [values, gradient] = distributed::own_rows(parameter);
      if (!gradient.defined()) continue;
      const auto squares_of = [&, &whole = parameter](const Tensor& rows) {
        return distributed::sum_over_rows(whole, sum_of_squares(rows));
      };
      const Tensor squares = squares_of(gradient);
      total = total + squares;
      if (options_.log_layer_grad_norms) log("grad", name, squares);
      if (!before_.contains(name)) continue;
      const Tensor& moment = before_.at(name).moment;
      const Tensor of_moment = squares_of(moment.defined() ? moment : zeros_like(squares));
      if (zero_stage == 1 || zero_stage == 2) state.communicator->all_reduce(of_moment);
      log("moment", name, of_moment);
      log("param", name, squares_of(values));
      log("update", name, squares_of(values - before_.at(name).weights));
    }
    log("grad", "global", total);
    before_.clear();
  }

  OptimizerMonitorOptions options_;
  std::map<std::string, Before> before_;
};

class NaNMonitor : public Callback {
 public:
  bool uses(Event event) const override { return event == Event::after_loss; }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    if (all_finite(state.loss)) return;
    fail("the loss is not finite at batch {} (counting from 0): {}", state.timestamp.batch,
         cause(state));
  }

 private:
  static bool all_finite(const Tensor& x) {
    return !x.defined() || !is_floating(x.dtype()) || all(isfinite(x.detach())).item<bool>();
  }

  static std::string cause(const State& state) {
    if (!all_finite(state.batch.inputs)) return "nor are the inputs; check the data";
    if (!all_finite(state.batch.targets)) return "nor are the targets; check the data";
    for (const auto& [name, parameter] : state.model->named_parameters()) {
      if (!all_finite(parameter))
        return fmt::format("nor is the parameter {}; try a lower learning rate", name);
    }
    if (!state.outputs.defined())
      return "the inputs and parameters are, so check the loss function";
    return all_finite(state.outputs)
               ? "the model's outputs are, so check the loss function"
               : "nor are the model's outputs, though its inputs and parameters are";
  }
};

}  // namespace

std::vector<Option> OptimizerMonitorOptions::describe() {
  return {
      {"batch_log_interval",
       batch_log_interval,
       "Log one batch in this many",
       {.range = Range::at_least(1)}},
      {"log_layer_grad_norms", log_layer_grad_norms,
       "Log each parameter's gradient, and not only the whole"},
      {"log_optimizer_metrics", log_optimizer_metrics,
       "With any Adam, log each parameter's moment, size and change too"},
  };
}

CallbackPtr lr_monitor() { return std::make_shared<LRMonitor>(); }
CallbackPtr memory_monitor() { return std::make_shared<MemoryMonitor>(); }
CallbackPtr optimizer_monitor(const OptimizerMonitorOptions& options) {
  return std::make_shared<OptimizerMonitor>(options);
}
CallbackPtr nan_monitor() { return std::make_shared<NaNMonitor>(); }

}  // namespace stretto::callbacks
