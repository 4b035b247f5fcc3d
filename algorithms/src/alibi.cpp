#include "stretto/algorithms/alibi.h"

#include <algorithm>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/transformer.h"
#include "token_cutting.h"

namespace stretto::algorithms {
namespace {

/// Gives zeros, whatever is loaded into its weight, which is there only for files to have it.
class NoPositions : public nn::Module {
 public:
  NoPositions(const Shape& shape, const TensorOptions& options)
      : weight_(add_parameter("weight", zeros(shape, options)).set_requires_grad(false)) {
    allow_capture();
  }

  Tensor forward(const Tensor& positions) override {
    Shape shape = positions.shape();
    shape.push_back(weight_.size(1));
    return zeros(shape, options_of(weight_));
  }

 private:
  Tensor weight_;
};

class Alibi : public Algorithm {
 public:
  explicit Alibi(const AlibiOptions& options) : options_(checked("alibi", options)) {}

  bool uses(Event event) const override {
    return event == Event::init || event == Event::after_dataloader;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event event, State& state, Logger& logger) override {
    if (event == Event::init) {
      logger.log_hyperparameters(
          {{"alibi/num_layers", std::to_string(apply_alibi(*state.model, options_))}});
      return;
    }
    if (options_.train_sequence_length_scaling == 1 || !has_token_targets(state.batch)) return;
    const Tensor& ids = state.batch.inputs;
    const double length = static_cast<double>(ids.size(1)) * options_.train_sequence_length_scaling;
    state.batch = recut("alibi", state.batch,
                        std::clamp<int64_t>(static_cast<int64_t>(length), 1, ids.numel()));
  }

 private:
  AlibiOptions options_;
};

}  // namespace

std::vector<Option> AlibiOptions::describe() {
  return {{"max_sequence_length",
           max_sequence_length,
           "Rows of the zeroed position embeddings; by default as many as before",
           {.range = Range::between(1, 1 << 17), .aliases = {"max_seq_len"}}},
          {"train_sequence_length_scaling",
           train_sequence_length_scaling,
           "The length of the training rows, as a share of the dataset's",
           {.range = {.low = 0, .high = 1024, .includes_low = false}}}};
}

int64_t apply_alibi(const nn::Module& model, const AlibiOptions& options,
                    optim::Optimizer* optimizer) {
  checked("alibi", options);
  const std::vector<nn::SelfAttention*> layers = layers_of<nn::SelfAttention>(model);
  if (layers.empty()) {
    warn("alibi changed nothing: the model has no nn::SelfAttention");
    return 0;
  }
  for (nn::SelfAttention* layer : layers) layer->use_alibi();

  const nn::Named<nn::ModulePtr> named = model.named_modules();
  const nn::Named<Tensor> before = model.named_parameters();
  nn::replace_modules<nn::Embedding>(model, [&](nn::Embedding& table) -> nn::ModulePtr {
    const bool holds_positions = std::ranges::any_of(named, [&](const auto& entry) {
      return entry.second.get() == &table && entry.first.ends_with("position_embeddings");
    });
    if (!holds_positions) return nullptr;
    const Tensor& weight = table.weight();
    return std::make_shared<NoPositions>(
        Shape{options.max_sequence_length.value_or(weight.size(0)), weight.size(1)},
        options_of(weight));
  });
  if (optimizer != nullptr) optimizer->follow_surgery(before, model.named_parameters());
  record_surgery(model, "Alibi", AlibiOptions(options).describe());
  return std::ssize(layers);
}

AlgorithmPtr alibi(const AlibiOptions& options) { return std::make_shared<Alibi>(options); }

}  // namespace stretto::algorithms
