#include "stretto/algorithms/zeroed_projections.h"

#include "model_surgery.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class ZeroedProjections : public Algorithm {
 public:
  explicit ZeroedProjections(ZeroedProjectionsOptions options) : options_(std::move(options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    apply_zeroed_projections(*state.model, options_);
  }

 private:
  ZeroedProjectionsOptions options_;
};

}  // namespace

std::vector<Option> ZeroedProjectionsOptions::describe() {
  return {{"layers", layers, "How the names of the branches' last layers end"}};
}

void apply_zeroed_projections(const nn::Module& model, const ZeroedProjectionsOptions& options) {
  const std::set<nn::ModulePtr> layers = layers_named(model, options.layers);
  if (layers.empty())
    warn("zeroed_projections changed nothing: the model has no layer named {}",
         join(options.layers, " or "));
  const NoGrad no_grad;
  for (const nn::ModulePtr& layer : layers) {
    for (const Tensor& parameter : layer->parameters()) fill_(parameter, 0);
  }
}

AlgorithmPtr zeroed_projections(const ZeroedProjectionsOptions& options) {
  return std::make_shared<ZeroedProjections>(options);
}

}  // namespace stretto::algorithms
