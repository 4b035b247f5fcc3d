#include "core/check.h"
#include "core/collectives.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"
#include "stretto/trainer/callbacks.h"

namespace stretto::callbacks {
namespace {

class LRMonitor : public Callback {
 public:
  bool uses(Event event) const override { return event == Event::batch_end; }

  void run_event(Event /*event*/, State& state, Logger& logger) override {
    const auto& groups = state.optimizer->groups();
    for (size_t i = 0; i < groups.size(); ++i) {
      logger.log_metrics(
          {{fmt::format("lr-{}/group{}", groups[i].rule.name(), i), state.optimizer->lr(i)}});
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
    std::vector<StateDict> states = state.optimizer->parameter_states();
    const nn::Named<Tensor> named = state.model->named_parameters();
    auto kept = states.begin();
    for (const optim::ParameterGroup& group : state.optimizer->groups()) {
      for (const Tensor& parameter : group.parameters) {
        const Tensor moment = (*kept++)["exp_avg"];
        if (!on_any_rank(*state.communicator, moment.defined())) continue;
        for (const auto& [name, own] : named) {
          if (own.is(parameter)) before_[name] = {clone(parameter.detach()), moment};
        }
      }
    }
  }

  void log_norms(const State& state, Logger& logger) {
    const auto log = [&](const char* what, const std::string& name, const Tensor& squares) {
      logger.log_metrics({{fmt::format("l2_norm/{}/{}", what, name), sqrt(squares)}});
    };
    const int64_t zero_stage = state.optimizer->distribution().zero_stage;
    if (zero_stage == 2) state.optimizer->flat();  // Brings back each grad().
    Tensor total = zeros({}, {.device = state.device});
    for (const auto& [name, parameter] : state.model->named_parameters()) {
      if (!parameter.grad().defined()) continue;
      const Tensor squares = sum_of_squares(parameter.grad());
      total = total + squares;
      if (options_.log_layer_grad_norms) log("grad", name, squares);
      if (!before_.contains(name)) continue;
      const Tensor& moment = before_.at(name).moment;
      const Tensor of_moment = moment.defined() ? sum_of_squares(moment) : zeros_like(squares);
      if (zero_stage > 0) state.communicator->all_reduce(of_moment);
      log("moment", name, of_moment);
      log("param", name, sum_of_squares(parameter));
      log("update", name, sum_of_squares(parameter.detach() - before_.at(name).weights));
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
    if (is_sound(state.loss)) return;
    fail("the loss is not finite at batch {} (counting from 0): {}", state.timestamp.batch,
         cause(state));
  }

 private:
  static bool is_sound(const Tensor& x) {
    return !x.defined() || !is_floating(x.dtype()) || all(is_finite(x.detach())).item<bool>();
  }

  static std::string cause(const State& state) {
    if (!is_sound(state.batch.inputs)) return "nor are the inputs; check the data";
    if (!is_sound(state.batch.targets)) return "nor are the targets; check the data";
    for (const auto& [name, parameter] : state.model->named_parameters()) {
      if (!is_sound(parameter))
        return fmt::format("nor is the parameter {}; try a lower learning rate", name);
    }
    return is_sound(state.outputs)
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
