#include "stretto/algorithms/test_time_augmentation.h"

#include "batch_parts.h"

namespace stretto::algorithms {
namespace {

class TestTimeAugmentation : public Algorithm {
 public:
  explicit TestTimeAugmentation(const TestTimeAugmentationOptions& options)
      : options_(checked("test_time_augmentation", options)) {}

  bool uses(Event event) const override {
    return event == Event::eval_after_forward || event == Event::predict_after_forward;
  }
  std::vector<Option> describe() override { return options_.describe(); }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    const Autocast autocast(narrow_type(state.precision));
    state.outputs = augmented_outputs(*state.model, state.batch, options_, state.outputs);
  }

  Tensor refine_outputs(nn::Model& model, const Batch& batch, Tensor outputs) const override {
    return augmented_outputs(model, batch, options_, outputs);
  }

 private:
  TestTimeAugmentationOptions options_;
};

}  // namespace

std::vector<Option> TestTimeAugmentationOptions::describe() {
  return {{"flip", flip, "Also use the mirror image of each view"},
          {"translate",
           translate,
           "Also use two views shifted by this many pixels; 0 for none",
           {.range = Range::between(0, 1024)}}};
}

Tensor augmented_outputs(nn::Model& model, const Batch& batch,
                         const TestTimeAugmentationOptions& options, const Tensor& plain_outputs) {
  const int64_t shift = checked("test_time_augmentation", options).translate;
  const Size2d size = checked_image_size("test_time_augmentation", batch.inputs);
  const auto widened = [](const Tensor& outputs) {
    require(outputs.dim() <= 2,
            "test_time_augmentation: outputs of shape {} would move with the views",
            outputs.shape());
    return to(outputs, promote(outputs.dtype(), DType::float32));
  };
  const auto outputs_for = [&](const Tensor& images) {
    Batch view = batch;
    view.inputs = images;
    return widened(model(view).main);
  };
  const auto with_mirror = [&](const Tensor& images, const Tensor& outputs) {
    return options.flip ? (outputs + outputs_for(flip(images, 3))) / 2 : outputs;
  };
  Tensor total = with_mirror(
      batch.inputs, plain_outputs.defined() ? widened(plain_outputs) : outputs_for(batch.inputs));
  if (shift == 0) return total;
  total = total / 2;
  const Tensor padded = pad(batch.inputs, {shift, shift, shift, shift}, {.mode = PadMode::reflect});
  for (const int64_t corner : {int64_t{0}, 2 * shift}) {
    const Tensor images =
        slice(slice(padded, 2, corner, corner + size.height), 3, corner, corner + size.width);
    total = total + with_mirror(images, outputs_for(images)) / 4;
  }
  return total;
}

AlgorithmPtr test_time_augmentation(const TestTimeAugmentationOptions& options) {
  return std::make_shared<TestTimeAugmentation>(options);
}

}  // namespace stretto::algorithms
