#include "program/plans.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>

#include "core/check.h"
#include "memory_plan.h"
#include "stretto/autograd/autocast.h"
#include "trace.h"

namespace stretto {
namespace {

// Each length of a text has a plan, so neither they nor their constants may take much.
constexpr size_t most_plans = 1024;
constexpr int64_t most_folded_elements = 1 << 12;

class Plan {
 public:
  explicit Plan(FunctionTrace traced) : outputs_(traced.outputs) {
    for (const FunctionTrace::Value& value : traced.values) constants_.push_back(value.constant);
    for (Instruction& instruction : traced.instructions) {
      Step step{std::move(instruction)};
      for (const ValueId id : step.call.outputs) step.results.push_back(traced.values[id].spec);
      if (is_constant(step)) {
        step.run(constants_);
      } else {
        steps_.push_back(std::move(step));
      }
    }
    std::vector<bool> is_used_later(constants_.size());
    for (const ValueId id : outputs_) {
      if (id != no_value) is_used_later[id] = true;
    }
    for (auto& step : steps_ | std::views::reverse) {
      for (const auto* ids : {&step.call.outputs, &step.call.inputs}) {
        for (const ValueId id : *ids) {
          if (id == no_value || is_used_later[id]) continue;
          is_used_later[id] = true;
          step.last_uses.push_back(id);
        }
      }
    }
    for (size_t id = 0; id < constants_.size(); ++id) {
      if (!is_used_later[id]) constants_[id] = {};
    }
  }

  Tensors run(const Tensors& inputs) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const MemoryPlan> memory = memory_;
    lock.unlock();
    if (memory) {
      PlannedMemory planned(*memory);
      return run_steps(inputs, planned);
    }
    MemoryPlanner planner;
    Tensors outputs = run_steps(inputs, planner);
    lock.lock();
    memory_ = std::make_shared<const MemoryPlan>(planner.plan());
    return outputs;
  }

 private:
  struct Step {
    /// The trace has checked the inputs, and inference records nothing.
    void run(Tensors& values) const {
      Tensors inputs;
      inputs.reserve(call.inputs.size());
      for (const ValueId id : call.inputs) inputs.push_back(id != no_value ? values[id] : Tensor());
      Tensors outputs = call.operation.forward(inputs, {inputs, results, nullptr});
      for (size_t i = 0; i < outputs.size(); ++i) values[call.outputs[i]] = std::move(outputs[i]);
    }

    Instruction call;
    std::vector<TensorSpec> results{};
    std::vector<ValueId> last_uses{};
  };

  bool is_constant(const Step& step) const {
    const auto is_known = [&](ValueId id) { return id == no_value || constants_[id].defined(); };
    const auto is_returned = [&](ValueId id) { return std::ranges::count(outputs_, id) > 0; };
    return !draws_random_numbers(step.call.operation) &&
           std::ranges::all_of(step.call.inputs, is_known) &&
           std::ranges::none_of(step.call.outputs, is_returned) &&
           step.results[0].shape.numel() <= most_folded_elements;
  }

  Tensors run_steps(const Tensors& inputs, HostSource& memory) const {
    const HostSourceScope scope(&memory);
    Tensors values = constants_;
    std::ranges::copy(inputs, values.begin());
    for (const Step& step : steps_) {
      step.run(values);
      for (const ValueId id : step.last_uses) values[id] = {};
    }
    Tensors outputs;
    for (const ValueId id : outputs_)
      outputs.push_back(id != no_value ? values[id].detach() : Tensor());
    return outputs;
  }

  Tensors constants_;  // By value; undefined for the others.
  std::vector<Step> steps_;
  std::vector<ValueId> outputs_;
  std::mutex mutex_;
  std::shared_ptr<const MemoryPlan> memory_;
};

}  // namespace

struct InferencePlans::Impl {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Plan>> plans;  // Null for what cannot be traced.
};

InferencePlans::InferencePlans() : impl_(std::make_unique<Impl>()) {}
InferencePlans::~InferencePlans() = default;

std::optional<Tensors> InferencePlans::run(const std::string& key, const Function& function,
                                           const Tensors& inputs) {
  std::string whole_key = key;
  std::vector<TensorSpec> specs;
  for (const Tensor& input : inputs) {
    specs.push_back(spec_of(input));
    fmt::format_to(std::back_inserter(whole_key), " {}{}", input.dtype(), input.shape());
  }
  std::unique_lock lock(impl_->mutex);
  const auto found = impl_->plans.find(whole_key);
  std::shared_ptr<Plan> plan = found != impl_->plans.end() ? found->second : nullptr;
  const bool is_new = found == impl_->plans.end();
  lock.unlock();

  std::optional<FunctionTrace> traced;
  try {
    if (is_new) traced = record_function(function, specs);
  } catch (const Error&) {  // NOLINT(*-empty-catch): its caller runs it eagerly, to any error of
                            // its own.
  }
  const NoGrad no_grad;
  const Autocast no_autocast(std::nullopt);  // Its conversions are among the steps.
  if (is_new) {
    if (traced) plan = std::make_shared<Plan>(*std::move(traced));
    const std::scoped_lock adding(impl_->mutex);
    if (impl_->plans.size() == most_plans) impl_->plans.clear();
    impl_->plans.emplace(whole_key, plan);
  }
  return plan ? std::optional(plan->run(inputs)) : std::nullopt;
}

}  // namespace stretto
