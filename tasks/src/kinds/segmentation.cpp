#include <algorithm>

#include "builtin.h"
#include "core/check.h"
#include "core/text.h"
#include "kinds/guesses.h"
#include "metrics/parts.h"
#include "stretto/data/image_folder.h"

namespace stretto::tasks {
namespace {

/// Classes that were named by their values in the masks get those again.
Tensor with_own_values(const Tensor& labels, const std::vector<std::string>& names) {
  std::vector<uint8_t> values;
  for (const std::string& name : names) {
    const double value = parse_number(name).value_or(-1);
    if (value < 0 || value > UINT8_MAX) return labels;
    values.push_back(static_cast<uint8_t>(value));
  }
  std::vector<uint8_t> pixels = labels.to_vector<uint8_t>();
  for (uint8_t& pixel : pixels) pixel = values[pixel];
  return tensor(pixels, labels.shape());
}

class Segmentation : public Task {
 public:
  explicit Segmentation(const SegmentationOptions& options)
      : options_(checked("segmentation", options)) {}

  std::vector<Option> describe() override { return options_.describe(); }
  bool has_classes() const override { return true; }

  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    return nn::segmentation_loss(outputs, batch.targets, options_.dice_weight);
  }
  Tensor loss_weight(const Batch& batch) const override {
    return full({}, static_cast<double>(batch.size()), {.device = batch.inputs.device()});
  }

  std::vector<MetricPtr> metrics() const override {
    return {metrics::mean_iou(), metrics::dice(), metrics::accuracy()};
  }

  /// The mask has the size of the image's file.
  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    require<UsageError>(outputs.dim() == 3 && outputs.size(0) <= 256,
                        "segmentation needs logits [K, H, W] of up to 256 classes, not shape {}",
                        outputs.shape());
    require_finite(outputs, context);
    const Size2d size = context.input.empty() ? Size2d(outputs.size(1), outputs.size(2))
                                              : data::read_image_size(context.input);
    // Class by class, since all of them at a photograph's size would take gigabytes.
    Tensor mask = zeros({size.height, size.width}, {DType::uint8});
    Tensor best = full(mask.shape(), -INFINITY);
    for (int64_t label = 0; label < outputs.size(0); ++label) {
      const Tensor logits = interpolate(outputs.narrow(0, label, 1).unsqueeze(0),
                                        {.size = size, .mode = Interpolation::bilinear})
                                .reshape(mask.shape());
      mask = where(logits > best, label, mask);
      best = maximum(best, logits);
    }
    std::vector<int64_t> areas(outputs.size(0));
    for (const uint8_t label : mask.to_vector<uint8_t>()) ++areas[label];
    const std::vector<std::string> names = readable_names(context.class_names, outputs.size(0));
    std::vector<Prediction> classes;
    for (int64_t label = 0; label < std::ssize(areas); ++label) {
      if (areas[label] == 0) continue;
      classes.emplace_back()
          .set("class", names[label])
          .set("index", label)
          .set("share", rounded_share(static_cast<double>(areas[label]) /
                                      static_cast<double>(mask.numel())));
    }
    std::ranges::stable_sort(classes, {},
                             [](const Prediction& one) { return -one.get<double>("share"); });
    return Prediction().set("mask", with_own_values(mask, names)).set("classes", classes);
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& outputs, const Tensor& target) const override {
    const Tensor guesses = argmax(outputs, 0);
    const Tensor is_scored = target >= 0;
    return Outcome{
        Outcome::Kind::mask, target, guesses,
        (is_scored & (guesses != target)).sum().item() / std::max(is_scored.sum().item(), 1.0)};
  }

 private:
  SegmentationOptions options_;
};

}  // namespace

std::vector<Option> SegmentationOptions::describe() {
  return {{"dice_weight",
           dice_weight,
           "Of the Dice loss, beside the cross-entropy",
           {Range::at_least(0)}}};
}

TaskPtr segmentation(const SegmentationOptions& options) {
  return std::make_shared<Segmentation>(options);
}

void add_segmentation(Registry& registry) {
  registry.tasks.add<SegmentationOptions>(
      {"segmentation", "A class for each pixel, by the cross-entropy and the Dice loss"},
      segmentation);
}

}  // namespace stretto::tasks
