#include "stretto/nn/models.h"

#include "testing/model_trace.h"

namespace stretto::testing {
namespace {

int64_t count_parameters(const nn::ModelPtr& model) {
  int64_t count = 0;
  for (const Tensor& parameter : model->parameters()) count += parameter.numel();
  return count;
}

void check_model(const std::string& name, const nn::ModelPtr& model, int64_t channels,
                 int64_t side) {
  INFO(name);
  const json expected = read_golden("models")[name];
  json shapes;
  for (const auto& [key, value] : model->state_dict()) {
    shapes[key] = Integers(value.shape().begin(), value.shape().end());
  }
  CHECK(shapes == expected["shapes"]);
  fill_with_patterns(*model);
  check_trace(*model, channels, side, expected);
}

}  // namespace

TEST_CASE("models have the published numbers of parameters") {
  CHECK(count_parameters(nn::resnet_cifar({.depth = 9})) == 2'440'266);
  CHECK(count_parameters(nn::resnet_cifar({.depth = 20})) == 272'474);
  CHECK(count_parameters(nn::resnet_cifar({.depth = 56})) == 855'770);
  CHECK(count_parameters(nn::mnist_classifier()) == 21'610);
  CHECK_REFUSED(nn::resnet_cifar({.depth = 51}), "depth", "51");
  CHECK_REFUSED(nn::resnet_cifar({.num_classes = 0}), "num_classes", "0");
}

TEST_CASE("each name in a recipe gives the ResNet of that depth") {
  const recipes::Registry registry = recipes::builtin_registry();
  const json counts{{"resnet_9", 2'440'266}, {"resnet_20", 272'474}, {"resnet_32", 466'906},
                    {"resnet_44", 661'338},  {"resnet_56", 855'770}, {"resnet_110", 1'730'714}};
  for (const auto& [name, count] : counts.items()) {
    const nn::ModelPtr model = make_component(
        registry.models, {{"name", "resnet_cifar"}, {"options", {{"model_name", name}}}});
    CHECK(count_parameters(model) == count.get<int64_t>());
    CHECK(model->forward(float_pattern({2, 3, 16, 16}, 0)).shape() == Shape{2, 10});
  }
}

TEST_CASE("models have PyTorch's names, outputs, gradients and running statistics") {
  check_model("resnet_9", nn::resnet_cifar({.depth = 9}), 3, 9);
  check_model("resnet_20", nn::resnet_cifar({.depth = 20}), 3, 11);
  check_model("mnist_classifier", nn::mnist_classifier(), 1, 15);
}

TEST_CASE("the classifiers' losses are Composer's") {
  const json expected = read_golden("models")["losses"];
  const Tensor logits = pattern({5, 7}, 0, -3, 3);
  for (const auto& [name, kind] :
       {std::pair<std::string, nn::ClassifierLoss>("soft", nn::ClassifierLoss::soft_cross_entropy),
        {"binary", nn::ClassifierLoss::binary_cross_entropy_with_logits}}) {
    const nn::ModelPtr model = nn::mnist_classifier({.loss_name = kind});
    const double with_labels = expected[name + "_labels"];
    const double with_dense = expected[name + "_dense"];
    CHECK(model->loss(logits, {.targets = label_pattern({5}, 1, 7)}).item() ==
          doctest::Approx(with_labels).epsilon(1e-7));
    CHECK(model->loss(logits, {.targets = pattern({5, 7}, 2, 0, 0.5)}).item() ==
          doctest::Approx(with_dense).epsilon(1e-7));
  }
}

}  // namespace stretto::testing
