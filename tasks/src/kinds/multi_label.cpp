#include <algorithm>
#include <cmath>

#include "builtin.h"
#include "core/check.h"
#include "kinds/guesses.h"
#include "metrics/parts.h"

namespace stretto::tasks {
namespace {

class MultiLabel : public Task {
 public:
  bool has_classes() const override { return true; }
  data::LabelKind label_kind() const override { return data::LabelKind::classes; }

  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    check_dense_targets("multi_label", outputs, batch);
    return binary_cross_entropy_with_logits(outputs, batch.targets.reshape(outputs.shape()));
  }

  std::vector<MetricPtr> metrics() const override {
    return {metrics::micro_f1(), metrics::macro_f1(), metrics::binary_cross_entropy()};
  }

  /// It starts by expecting one class, or the first steps would only teach it that most are absent.
  void start_head(const Tensor& /*weight*/, const Tensor& bias) const override {
    if (bias.defined()) fill_(bias, -std::log(std::max<int64_t>(bias.numel() - 1, 1)));
  }

  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    require_finite(outputs, context);
    const std::vector<std::string> names = readable_names(context.class_names, outputs.numel());
    const Ordered ranked = topk(sigmoid(outputs.to(DType::float64)), outputs.numel());
    const std::vector<double> probabilities = ranked.values.to_vector<double>();
    std::vector<Prediction> chosen;
    std::vector<Prediction> top;
    for (size_t rank = 0; const int64_t index : ranked.indices.to_vector<int64_t>()) {
      const double probability = probabilities[rank++];
      Prediction one;
      one.set("class", names[index])
          .set("index", index)
          .set("probability", rounded_share(probability));
      if (probability > 0.5) chosen.push_back(one);
      if (std::ssize(top) < context.top) top.push_back(one);
    }
    return Prediction().set("classes", chosen).set("top", top);
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& outputs, const Tensor& target) const override {
    const Tensor wanted = target > 0.5;
    const Tensor guessed = outputs > 0;
    return Outcome{Outcome::Kind::classes, wanted, guessed,
                   where(wanted != guessed, sigmoid(outputs.abs()), 0).max().item()};
  }
};

}  // namespace

TaskPtr multi_label() { return std::make_shared<MultiLabel>(); }

void add_multi_label(Registry& registry) {
  registry.tasks.add<MultiLabel>({"multi_label",
                                  "Any number of classes for each input, each as a yes or a no",
                                  {"multilabel", "multi_label_classification"}});
}

}  // namespace stretto::tasks
