#include "nn/saved_weights.h"
#include "tasks/metric_set.h"
#include "testing/checks.h"
#include "testing/task_models.h"

namespace stretto::testing {

TEST_CASE("each architecture and task has its maker's outputs, and ten steps' losses") {
  const json golden = read_golden("tasks");
  for (const auto& entry : golden.items()) {
    INFO(entry.key());
    const json& expected = entry.value();
    const nn::ModelPtr model = task_model(expected);
    model->eval();
    CHECK(fingerprint_error(model->forward_batch(task_batch(expected, 0)), expected["outputs"]) <
          1e-4);
    model->train();
    const optim::OptimizerPtr sgd = optim::sgd(model->parameters(), {.lr = expected["lr"]});
    for (int64_t step = 0; const double wanted : expected["losses"].get<Doubles>()) {
      const Batch batch = task_batch(expected, step++);
      sgd->zero_grad();
      const Tensor loss = model->loss(model->forward_batch(batch), batch);
      loss.backward();
      sgd->step();
      CHECK(std::abs(loss.item() / wanted - 1) < 1e-3);
    }
  }
}

TEST_CASE("the tasks' metrics are those of torchmetrics and seqeval, however they are batched") {
  const json golden = read_golden("task_metrics");
  const auto check = [&](const MetricPtr& metric, const Tensor& outputs, const Batch& batch,
                         const nn::ModelPtr& model) {
    Metrics one{metric};
    for (const auto& [first, end] : {std::pair<int64_t, int64_t>(0, 2), {2, outputs.size(0)}}) {
      const Batch part =
          batch.map([&, &a = first, &b = end](const Tensor& x) { return x.slice(0, a, b); });
      const Tensor own = outputs.slice(0, first, end);
      update_metrics(one, model, {metric->name() == "EntityF1Score" ? own.flatten(0, 1) : own},
                     part);
    }
    CHECK_MESSAGE(
        std::abs(metric->compute().item() - golden.at(metric->name()).get<double>()) < 1e-6,
        metric->name());
  };
  const nn::ModelPtr model = nn::classifier(nn::linear({1, 5}));
  nn::record_classes({"O", "B-A", "I-A", "B-B", "I-B"}, model->metadata());
  const Tensor logits = pattern({6, 5, 7, 4}, 1) - 9 * (arange(5) == 4).reshape({5, 1, 1});
  const Tensor masks = where(pattern({6, 7, 4}, 2) > -0.7, label_pattern({6, 7, 4}, 3, 4), -100);
  for (const auto make : {metrics::mean_iou, metrics::dice, metrics::balanced_accuracy})
    check(make(), logits, {logits, masks}, model);
  const Tensor outputs = pattern({30, 4}, 4);
  const Tensor targets = pattern({30, 4}, 5);
  for (const auto make : {metrics::micro_f1, metrics::macro_f1, metrics::binary_cross_entropy})
    check(make(), outputs, {outputs, (targets > 0).to(targets.dtype())}, model);
  for (const auto make :
       {metrics::mean_absolute_error, metrics::root_mean_squared_error, metrics::r2_score})
    check(make(), outputs, {outputs, targets}, model);
  const Tensor tags = label_pattern({20, 6}, 6, 5);
  check(metrics::entity_f1(), pattern({20, 6, 5}, 7), {tags, tags}, model);
  check(metrics::mean_reciprocal_rank(), pattern({25, 2, 4}, 8), {arange(25), arange(25)}, model);
}

TEST_CASE("a pair's copy in a batch is not counted against it") {
  const Tensor pairs = float_pattern({3, 2, 4}, 0).index_select(0, tensor<int64_t>({0, 0}));
  CHECK(nn::multiple_negatives_ranking_loss(pairs).item() == doctest::Approx(std::log(2)));
  CHECK(nn::multiple_negatives_ranking_loss(pairs, tensor<int64_t>({7, 7})).item() == 0);
}

TEST_CASE("a model folder with a setting that cannot be followed is refused by its name") {
  const json golden = read_golden("tasks");
  const auto changed = [&](const char* name, const json& more) {
    json expected = golden.at(name);
    expected["config"].update(more);
    return task_model(expected);
  };
  CHECK_REFUSED(changed("dinov2 embedding", {{"use_swiglu_ffn", true}}), "use_swiglu_ffn");
  CHECK_REFUSED(changed("timm's vit", {{"global_pool", "avg"}}), "global_pool");
  CHECK_REFUSED(changed("timm's vit", {{"architecture", "vit_base_patch16_clip_224"}}),
                "vit_base_patch16_clip_224");
  CHECK_REFUSED(changed("efficientnet_b3", {{"architecture", "tf_efficientnet_b3"}}),
                "tf_efficientnet_b3");
  CHECK_REFUSED(changed("modernbert tagging", {{"norm_bias", true}}), "norm_bias");
  CHECK_REFUSED(
      changed("modernbert tagging", {{"layer_types", {"sliding_attention", "full_attention"}}}),
      "layer_types");
}

}  // namespace stretto::testing
