#include "stretto/algorithms/lora.h"

#include "core/check.h"
#include "core/text.h"
#include "nn/frozen_weights.h"

namespace stretto::algorithms {
namespace {

class Lora : public Algorithm {
 public:
  explicit Lora(const LoraOptions& options) : options_(checked("lora", options)) {
    const int64_t bits = options.frozen_bits;
    require<UsageError>(bits == 8 || bits == 16 || bits == 32,
                        "lora: frozen_bits is 8, 16 or 32, not {}", bits);
  }

  std::string name() const override { return nn::lora_surgery_name; }
  std::vector<Option> describe() override { return options_.describe(); }
  std::string obstacle_to_sharding(const State& /*state*/) const override {
    return options_.frozen_bits == 8 ? "weights in 8 bits are widened all at once to be saved" : "";
  }
  bool uses(Event event) const override {
    return event == Event::init || event == Event::after_load;
  }
  /// Other surgery must have made its layers by then.
  Position position() const override { return Position::last; }
  bool is_required_on_load() const override { return true; }
  bool supports_train_step() const override { return false; }
  nn::Named<Tensor> adapter_parameters(const nn::Module& model) const override {
    return nn::lora_parameters(model);
  }

  std::string conflict_with(const Algorithm& other) const override {
    const std::string kind = lowercase(other.name());
    return kind == "ema" || kind == "swa" ? "an average of the weights would copy the frozen ones"
                                          : "";
  }

  void apply(Event event, State& state, Logger& logger) override {
    model_ = state.model;
    const nn::Named<Tensor> before = model_->named_parameters();
    if (event == Event::init && nn::lora_parameters(*model_).empty())
      nn::apply_lora(*model_, options_.adapters);
    if (!state.optimizer) return;
    nn::Named<Tensor> trained = model_->named_parameters();
    std::erase_if(trained, [](const auto& entry) { return !entry.second.requires_grad(); });
    state.optimizer->follow_surgery(before, trained);
    if (event == Event::init) return;

    nn::narrow_frozen_weights(*model_, static_cast<int>(options_.frozen_bits));
    logger.log_hyperparameters({{"lora/trained_parameters", std::to_string(elements_in(trained))}});
    inform("lora trains {} of {} parameters", elements_in(trained), elements_in(before));
  }

  void export_weights(StateDict& weights) const override { nn::widen_quantized(*model_, weights); }

 private:
  static int64_t elements_in(const nn::Named<Tensor>& parameters) {
    int64_t count = 0;
    for (const auto& [name, parameter] : parameters) count += parameter.numel();
    return count;
  }

  LoraOptions options_;
  nn::ModelPtr model_;
};

}  // namespace

std::vector<Option> LoraOptions::describe() {
  std::vector<Option> all = adapters.describe();
  all.emplace_back("frozen_bits", frozen_bits,
                   "While training: 16 where that changes no weight, 8 rounded, or 32",
                   OptionRules{Range::between(8, 32)});
  return all;
}

AlgorithmPtr lora(const LoraOptions& options) { return std::make_shared<Lora>(options); }

}  // namespace stretto::algorithms
