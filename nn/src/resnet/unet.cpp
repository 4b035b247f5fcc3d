#include <algorithm>

#include "core/check.h"
#include "image_classifier.h"
#include "resnet/parts.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {
namespace {

Tensor resized_as(const Tensor& x, const Tensor& other) {
  return interpolate(
      x, {.size = Size2d(other.size(2), other.size(3)), .mode = Interpolation::bilinear});
}

/// The decoder stops at half the image's size, where the encoder's first features are.
class UNet : public Model {
 public:
  explicit UNet(const UNetOptions& options) {
    require<UsageError>(options.decoder_channels.size() == 4,
                        "unet: decoder_channels needs four numbers, not {}",
                        options.decoder_channels.size());
    for (const auto& [name, layer] : resnet_encoder(options.encoder))
      encoder_.push_back(add_module(name, layer));
    int64_t channels = resnet_channels(options.encoder, 3);
    for (int step = 0; step < 4; ++step) {
      const int64_t skipped = step < 3 ? resnet_channels(options.encoder, 2 - step) : 64;
      const int64_t outputs = options.decoder_channels[step];
      const ModulePtr block =
          sequential({padded_conv(channels + skipped, outputs, 3), batch_norm({outputs}), relu(),
                      padded_conv(outputs, outputs, 3), batch_norm({outputs}), relu()});
      decoder_.push_back(add_module(fmt::format("decoder.{}", step), block));
      channels = outputs;
    }
    head_ = add_module("head", conv2d({channels, options.encoder.num_classes, 1}));
    initialize(*this, options.encoder.initializers);
    allow_capture();
  }

  Tensor forward(const Tensor& images) override {
    const auto run = [&](int first, int end, const Tensor& x) {
      return run_layers({encoder_.begin() + first, encoder_.begin() + end}, x);
    };
    Tensors features{run(0, 3, images)};
    features.push_back(run(3, 5, features[0]));
    for (int stage = 5; stage < 8; ++stage)
      features.push_back(run(stage, stage + 1, features.back()));
    Tensor x = features[4];
    for (int step = 0; step < 4; ++step) {
      const Tensor& skipped = features[3 - step];
      x = decoder_[step](concatenate({resized_as(x, skipped).to(skipped.dtype()), skipped}, 1));
    }
    return resized_as(head_(x), images);
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return segmentation_loss(outputs, batch.targets);
  }
  Tensor loss_weight(const Batch& /*batch*/) const override { return {}; }
  std::optional<std::string> classifier_head() const override { return "head."; }
  std::string task() const override { return "segmentation"; }

  StateDict adapt_weights(StateDict weights) const override {
    StateDict adapted;
    for (auto& [name, value] : weights) adapted.emplace(torchvision_name(name), std::move(value));
    if (std::erase_if(adapted, [](const auto& entry) { return entry.first.starts_with("fc."); }) ==
        0)
      return adapted;
    // The head is left out, so that only training will take these weights.
    for (const auto& [name, value] : state_dict()) {
      if (name.starts_with("decoder.")) adapted.emplace(name, value);
    }
    return adapted;
  }

 private:
  std::vector<Child> encoder_;
  std::vector<Child> decoder_;
  Child head_;
};

}  // namespace

ModelPtr unet(const UNetOptions& options) { return std::make_shared<UNet>(options); }

}  // namespace stretto::nn
