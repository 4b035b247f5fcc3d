#include "stretto/algorithms/blurpool.h"

#include "model_surgery.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

class BlurConv2d : public nn::Module {
 public:
  BlurConv2d(const std::shared_ptr<nn::Conv2d>& conv, bool blur_first)
      : conv_(add_module("", conv)), stride_(conv->geometry().stride), blur_first_(blur_first) {
    if (!blur_first) conv->set_stride(1);
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    return blur_first_ ? conv_(blur2d(x)) : blur2d(conv_(x), stride_);
  }

 private:
  nn::Child conv_;
  Size2d stride_;
  bool blur_first_;
};

class BlurMaxPool2d : public nn::MaxPool2d {
 public:
  explicit BlurMaxPool2d(const MaxPoolOptions& options) : MaxPool2d(options) { allow_capture(); }

  Tensor forward(const Tensor& x) override {
    MaxPoolOptions unstrided = options();
    unstrided.stride = 1;
    return blur2d(max_pool2d(x, unstrided), options().stride.value_or(options().kernel_size));
  }
};

BlurPoolOptions validated(const BlurPoolOptions& options) {
  require<UsageError>(options.replace_convs || options.replace_maxpools,
                      "blurpool: replace_convs and replace_maxpools cannot both be false");
  return checked("blurpool", options);
}

nn::ModulePtr blurred(const nn::ModulePtr& layer, const BlurPoolOptions& options) {
  if (const auto pool = exactly<nn::MaxPool2d>(layer); pool && options.replace_maxpools)
    return std::make_shared<BlurMaxPool2d>(pool->options());
  const auto conv = std::dynamic_pointer_cast<nn::Conv2d>(layer);
  const bool is_eligible = options.replace_convs && conv && conv->geometry().stride != 1 &&
                           conv->in_channels() >= options.min_channels;
  return is_eligible ? std::make_shared<BlurConv2d>(conv, options.blur_first) : nullptr;
}

class BlurPool : public Algorithm {
 public:
  explicit BlurPool(const BlurPoolOptions& options) : options_(validated(options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    const BlurPoolCounts counts = apply_blurpool(*state.model, options_);
    logger.log_hyperparameters(
        {{"blurpool/num_blurconv_layers", std::to_string(counts.convolutions)},
         {"blurpool/num_blurpool_layers", std::to_string(counts.max_pools)}});
  }

 private:
  BlurPoolOptions options_;
};

}  // namespace

std::vector<Option> BlurPoolOptions::describe() {
  return {
      {"replace_convs", replace_convs, "Blur strided convolutions"},
      {"replace_maxpools", replace_maxpools, "Blur max-pools"},
      {"blur_first", blur_first, "Blur before a convolution; after it costs more"},
      {"min_channels",
       min_channels,
       "Leave convolutions with fewer input channels alone",
       {.range = Range::at_least(0)}},
  };
}

BlurPoolCounts apply_blurpool(const nn::Module& model, const BlurPoolOptions& options) {
  validated(options);
  apply_surgery<BlurConv2d, BlurMaxPool2d>(
      "blurpool", model,
      fmt::format("no max-pool, and no strided convolution of {} or more channels",
                  options.min_channels),
      [&](const nn::ModulePtr& layer) { return blurred(layer, options); });
  record_surgery(model, "BlurPool", BlurPoolOptions(options).describe());
  return {std::ssize(layers_of<BlurConv2d>(model)), std::ssize(layers_of<BlurMaxPool2d>(model))};
}

AlgorithmPtr blurpool(const BlurPoolOptions& options) {
  return std::make_shared<BlurPool>(options);
}

}  // namespace stretto::algorithms
