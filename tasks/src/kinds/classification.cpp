#include "builtin.h"
#include "core/check.h"
#include "kinds/guesses.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {
namespace {

class Classification : public Task {
 public:
  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    return classifier_->loss(outputs, batch);
  }
  Tensor loss_weight(const Batch& batch) const override { return classifier_->loss_weight(batch); }

  bool has_classes() const override { return true; }
  bool can_score(const Batch& batch) const override {
    return batch.targets.defined() && !is_floating(batch.targets.dtype());
  }
  std::vector<MetricPtr> metrics() const override {
    return {metrics::accuracy(), metrics::cross_entropy()};
  }

  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    // The softmax of a single logit would always be 1.
    if (outputs.numel() == 1) return regression()->predict(outputs, context);
    require<UsageError>(outputs.dim() == 1,
                        "classification needs a logit for each class, but the model's outputs for "
                        "one input have shape {}",
                        outputs.shape());
    return best_guesses(outputs, "class", readable_names(context.class_names, outputs.numel()),
                        context);
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& outputs, const Tensor& target) const override {
    if (outputs.dim() != 1 || outputs.numel() < 2 || is_floating(target.dtype()) ||
        target.numel() != 1)
      return std::nullopt;
    const Tensor guess = argmax(outputs, 0);
    const bool is_right = target.item() < 0 || guess.item() == target.item();
    return Outcome{Outcome::Kind::one_class, target, guess,
                   is_right ? 0 : softmax(outputs, 0).max().item()};
  }

 private:
  nn::ModelPtr classifier_ = nn::classifier(std::make_shared<nn::Module>());  ///< For its loss.
};

}  // namespace

TaskPtr classification() { return std::make_shared<Classification>(); }

void add_classification(Registry& registry) {
  registry.tasks.add<Classification>(
      {"classification", "One class for each input, by the cross-entropy"});
}

}  // namespace stretto::tasks
