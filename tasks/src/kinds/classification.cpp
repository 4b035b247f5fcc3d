#include "builtin.h"
#include "core/check.h"
#include "kinds/guesses.h"
#include "stretto/data/vision.h"

namespace stretto::tasks {
namespace {

/// Classes without a name are numbered, and ImageNet's synsets become words.
std::vector<std::string> readable_names(std::vector<std::string> names, int64_t outputs) {
  if (names.size() == 1000 && names[0] == "n01440764") names = data::imagenet_classes();
  while (std::ssize(names) < outputs) names.push_back(std::to_string(names.size()));
  return names;
}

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
