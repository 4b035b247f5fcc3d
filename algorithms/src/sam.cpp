#include "stretto/algorithms/sam.h"

#include <algorithm>
#include <utility>

#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::algorithms {
namespace {

/// Moves the weights along the gradient, and later restores them.
class Ascent {
 public:
  Ascent(optim::Optimizer& optimizer, const SamOptions& options) : optimizer_(&optimizer) {
    const auto [weights, gradients] = optimizer.flat();
    weights_ = weights;
    original_ = clone(weights);
    norm_ = sqrt(sum(square(to(gradients, promote(gradients.dtype(), DType::float32)))));
    // Weights that were not finite would spoil the batch norms' statistics.
    weights += where(isfinite(norm_), gradients * (options.rho / (norm_ + options.epsilon)), 0);
    optimizer.write_back_weights();
  }

  void go_back() const {
    copy_(weights_, original_);
    optimizer_->write_back_weights();
  }

  void finish() const {
    go_back();
    optimizer_->flat();  // Under ZeRO, this brings back each grad().
    // If the norm was not finite, one gradient becomes NaN so that the step is skipped. It must be
    // a real gradient, because nothing overwrites the gaps in the flat buffer.
    for (const optim::ParameterGroup& group : optimizer_->groups()) {
      const auto has_gradient = [](const Tensor& x) { return x.grad().defined(); };
      const auto found = std::ranges::find_if(group.parameters, has_gradient);
      if (found != group.parameters.end()) return found->grad() += norm_ * 0;
    }
  }

 private:
  optim::Optimizer* optimizer_;
  Tensor weights_;
  Tensor original_;
  Tensor norm_;
};

class SAM : public Algorithm {
 public:
  explicit SAM(const SamOptions& options) : options_(checked("sam", options)) {}

  std::string obstacle_to_sharding(const State& /*state*/) const override {
    return "its uphill step needs all of a rank's own gradient";
  }
  bool uses(Event event) const override {
    return event == Event::before_train_batch || event == Event::after_train_batch;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool allows_capture() const override { return true; }
  /// That makes it the last at after_train_batch, when the gradients have been clipped.
  Position position() const override { return Position::first; }
  std::string conflict_with(const Algorithm& other) const override {
    return other.name() == name() ? "a step has room for one ascent" : "";
  }
  bool match(Event /*event*/, const State& state) const override {
    return (state.timestamp.batch + 1) % options_.interval == 0;
  }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::before_train_batch) {
      state.gradient_passes = std::max<int64_t>(state.gradient_passes, 2);
    } else if (state.gradient_pass == 0) {
      ascent_.emplace(*state.optimizer, options_);
    } else if (ascent_ && state.gradient_pass + 1 == state.gradient_passes) {
      ascent_->finish();
      ascent_.reset();
    }
  }

  void abandon_step(State& /*state*/) override {
    // During a capture no kernel has run, so there is nothing to restore.
    if (const std::optional<Ascent> ascent = std::exchange(ascent_, {}); ascent && !is_capturing())
      ascent->go_back();
  }

 private:
  SamOptions options_;
  std::optional<Ascent> ascent_;
};

}  // namespace

std::vector<Option> SamOptions::describe() {
  return {{"rho", rho, "How far uphill", {.range = Range::at_least(0)}},
          {"epsilon", epsilon, "Added to the gradient's norm", {.range = Range::above(0)}},
          {"interval",
           interval,
           "Do it at every so many steps, each of which takes twice as long",
           {.range = Range::at_least(1)}}};
}

void compute_sam_gradients(optim::Optimizer& optimizer, const std::function<void()>& backward,
                           const SamOptions& options) {
  checked("sam", options);
  optimizer.zero_grad();
  backward();
  const Ascent ascent(optimizer, options);
  optimizer.zero_grad();
  try {
    backward();
  } catch (...) {
    ascent.go_back();
    throw;
  }
  ascent.finish();
}

AlgorithmPtr sam(const SamOptions& options) { return std::make_shared<SAM>(options); }

}  // namespace stretto::algorithms
