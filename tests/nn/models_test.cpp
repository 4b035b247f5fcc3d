#include "stretto/nn/models.h"

#include <zlib.h>

#include "core/check.h"
#include "core/text.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/weights.h"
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

TEST_CASE("the ImageNet ResNets are torchvision's") {
  const json expected = read_golden("models")["resnet"];
  const recipes::Registry registry = recipes::builtin_registry();
  for (const std::string name : {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"}) {
    const nn::ModelPtr model =
        make_component(registry.models, {{"name", "resnet"}, {"options", {{"model_name", name}}}});
    std::string lines;
    for (const auto& [key, value] : model->state_dict())
      lines += fmt::format("{} {}\n", key, value.shape());
    CHECK_MESSAGE(crc32_z(0, reinterpret_cast<const Bytef*>(lines.data()), lines.size()) ==
                      expected[name].get<uLong>(),
                  name);
    CHECK(var(model->state_dict().at("conv1.weight")).item() ==
          doctest::Approx(2.0 / (64 * 49)).scale(0).epsilon(0.05));
  }
  const nn::ModelPtr basic = nn::resnet({.depth = 18, .num_classes = 7});
  const nn::ModelPtr bottleneck = nn::resnet({.num_classes = 7, .groups = 2, .width_per_group = 2});
  for (const auto& [name, model] : {std::pair("basic", basic), {"bottleneck", bottleneck}}) {
    fill_with_patterns(*model);
    check_trace(*model, 3, 21, expected[name]);
  }
  CHECK_REFUSED(nn::resnet({.depth = 20}), "18, 34, 50", "20");
  CHECK_REFUSED(nn::resnet({.depth = 18, .groups = 2}), "groups");
}

TEST_CASE("timm's published weights load unchanged, and give its logits" *
          doctest::test_suite("published")) {
  const std::string folder = environment("STRETTO_PRETRAINED_DIR");
  if (folder.empty())
    return skip("STRETTO_PRETRAINED_DIR is not set; scripts/fetch-pretrained fills such a folder");
  const StateDict expected =
      load_safetensors(STRETTO_SOURCE_DIR "/tests/golden/timm_logits.safetensors").tensors;
  for (const int64_t depth : {18, 50}) {
    const std::string name = fmt::format("resnet{}.a1_in1k", depth);
    const nn::ModelPtr model = nn::resnet({.depth = depth});
    nn::load_weights(*model, fmt::format("{}/{}/model.safetensors", folder, name));
    model->eval();
    const Tensor images = interpolate(float_pattern({2, 3, 14, 14}, 0, -2, 2), {.size = 224}) +
                          float_pattern({2, 3, 224, 224}, 1, -0.3, 0.3);
    const double error = max(abs(model->forward(images) - expected.at(name))).item();
    MESSAGE(name, ": the largest difference of a logit is ", error);
    CHECK(error < 1e-3);
  }
}

TEST_CASE("a model's loss for each sample is that of the sample alone") {
  const Tensor logits = pattern({5, 7}, 0, -3, 3);
  for (const auto kind : {nn::ClassifierLoss::soft_cross_entropy,
                          nn::ClassifierLoss::binary_cross_entropy_with_logits}) {
    const nn::ModelPtr model = nn::classifier(nn::flatten(), kind);
    const Batch batch{logits, label_pattern({5}, 1, 7)};
    CHECK(relative_error(model->sample_losses(logits, batch),
                         model->Model::sample_losses(logits, batch)) < 1e-12);
  }
}

TEST_CASE("group norm survives a large mean, and refuses groups that do not fit") {
  const Tensor images = pattern({2, 4, 9, 9}, 0) + 1000;
  CHECK(relative_error(group_norm(to(images, DType::float32), 2), group_norm(images, 2)) < 2e-4);
  CHECK_FAILS(group_norm(images, 3), "3 groups", "4 channels");
  CHECK_FAILS(group_norm(images, 2, ones({5})), "[5]");
  CHECK_REFUSED(nn::group_norm({3, 4}), "3 groups");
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
