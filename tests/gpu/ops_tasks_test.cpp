#include "autograd/evaluation.h"
#include "gpu/gpu.h"
#include "testing/task_models.h"

namespace stretto::testing {

TEST_CASE(
    "encoders, vision transformers and the tasks' losses give the CPU's gradients on the GPU") {
  const json golden = read_golden("tasks");
  for (const char* name : {"modernbert classification", "roberta embedding", "distilbert tagging",
                           "dinov2 classification", "timm's vit"}) {
    INFO(std::string(name));
    const nn::ModelPtr model = task_model(golden.at(name));
    const auto results = [&](Device device) {
      model->to(device);
      const Batch batch = task_batch(golden.at(name), 0).map([&](const Tensor& x) {
        return x.narrow(0, 0, 2).to(device);
      });
      const Tensor loss = model->loss(model->forward_batch(batch), batch);
      return Tensors{loss, grad(loss, {model->parameters().front()})[0]};
    };
    const Tensors expected = results(Device::cpu());
    check_agreement(results(gpu), expected, 1e-4);
  }
  const auto segmented = [](Device device) {
    const Tensor logits = float_pattern({2, 3, 4, 5}, 0).to(device).set_requires_grad();
    const Tensor masks = where(pattern({2, 4, 5}, 1) > -0.5, label_pattern({2, 4, 5}, 2, 3), -100);
    return grad(nn::segmentation_loss(logits, masks.to(device)), {logits});
  };
  check_agreement(segmented(gpu), segmented(Device::cpu()), 1e-5);
}

}  // namespace stretto::testing
