#include "stretto/algorithms/no_op_model.h"

#include <algorithm>

#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class OneWeight : public nn::Model {
 public:
  explicit OneWeight(int64_t classes) : classes_(classes) { allow_capture(); }

  Tensor forward_batch(const Batch& batch) override {
    if (!batch.targets.defined()) return expand(weight_, {batch.size(), 1});
    return (has_labels(batch) ? one_hot(minimum(batch.targets, classes_ - 1), classes_)
                              : batch.targets) *
           weight_;
  }

  /// It stands in for a classifier, with that one's metrics.
  std::optional<std::string> classifier_head() const override { return ""; }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    if (!batch.targets.defined()) return mean(square(outputs));
    if (!has_labels(batch)) return mean(square(outputs - batch.targets));
    return mean(square(sum(outputs * arange(classes_, options_of(outputs)), 1) -
                       maximum(batch.targets, 0)));
  }

 private:
  static bool has_labels(const Batch& batch) {
    return batch.targets.dim() == 1 && !is_floating(batch.targets.dtype());
  }

  int64_t classes_;
  Tensor weight_ = add_parameter("weights", full({1}, 1.5));
};

/// If the data do not say, a classifier's last parameter has a row for each class.
int64_t count_classes(const State& state) {
  const std::vector<Tensor> parameters = state.model->parameters();
  const int64_t rows =
      parameters.empty() || parameters.back().dim() == 0 ? 1 : parameters.back().size(0);
  return state.train_dataloader ? state.train_dataloader->dataset()->num_classes().value_or(rows)
                                : rows;
}

class NoOpModel : public Algorithm {
 public:
  bool uses(Event event) const override { return event == Event::init; }
  bool supports_train_step() const override { return false; }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    state.model = make_no_op_model(count_classes(state));
    inform("no_op_model replaced the whole model");
  }
};

}  // namespace

nn::ModelPtr make_no_op_model(int64_t num_classes) {
  require<UsageError>(num_classes > 0, "make_no_op_model: num_classes must be positive, not {}",
                      num_classes);
  return std::make_shared<OneWeight>(num_classes);
}

AlgorithmPtr no_op_model() { return std::make_shared<NoOpModel>(); }

}  // namespace stretto::algorithms
