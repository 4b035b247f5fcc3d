#include "stretto/algorithms/squared_relu.h"

#include "model_surgery.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class SquaredActivation : public nn::Module {
 public:
  SquaredActivation() { allow_capture(); }
  Tensor forward(const Tensor& x) override { return square(relu(x)); }
};

class SquaredRelu : public Algorithm {
 public:
  explicit SquaredRelu(SquaredReluOptions options) : options_(std::move(options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    apply_squared_relu(*state.model, options_);
  }

 private:
  SquaredReluOptions options_;
};

}  // namespace

std::vector<Option> SquaredReluOptions::describe() {
  return {{"layers", layers, "How the names of the activations end"}};
}

void apply_squared_relu(const nn::Module& model, const SquaredReluOptions& options) {
  replace_functions<SquaredActivation>("squared_relu", model, options.layers);
  record_surgery(model, "SquaredRelu", SquaredReluOptions(options).describe());
}

AlgorithmPtr squared_relu(const SquaredReluOptions& options) {
  return std::make_shared<SquaredRelu>(options);
}

}  // namespace stretto::algorithms
