#include "stretto/algorithms/blurpool.h"

#include <algorithm>
#include <typeinfo>

#include "stretto/nn/layers.h"
#include "stretto/nn/surgery.h"
#include "support/check.h"

namespace stretto::algorithms {
namespace {

class BlurConv2d : public nn::Conv2d {
 public:
  BlurConv2d(const nn::Conv2d& original, bool blur_first)
      : Conv2d(original.weight(), original.bias(), original.geometry()), blur_first_(blur_first) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    if (blur_first_) return Conv2d::forward(blur2d(x));
    ConvOptions unstrided = geometry();
    unstrided.stride = 1;
    return blur2d(conv2d(x, weight(), bias(), unstrided), geometry().stride);
  }

 private:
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

/// Subclasses are left alone: they are blurred already, or compute something of their own.
nn::ModulePtr blurred(const nn::Module& layer, const BlurPoolOptions& options) {
  if (options.replace_maxpools && typeid(layer) == typeid(nn::MaxPool2d)) {
    return std::make_shared<BlurMaxPool2d>(static_cast<const nn::MaxPool2d&>(layer).options());
  }
  if (!options.replace_convs || typeid(layer) != typeid(nn::Conv2d)) return nullptr;
  const auto& conv = static_cast<const nn::Conv2d&>(layer);
  const bool is_eligible =
      conv.geometry().stride != 1 && conv.in_channels() >= options.min_channels;
  return is_eligible ? std::make_shared<BlurConv2d>(conv, options.blur_first) : nullptr;
}

template <class Layer>
int64_t count_layers(const nn::Module& model) {
  return std::ranges::count_if(model.named_modules(), [](const auto& entry) {
    return dynamic_cast<const Layer*>(entry.second.get()) != nullptr;
  });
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
  nn::replace_modules(model, [&](const nn::ModulePtr& layer) { return blurred(*layer, options); });
  const BlurPoolCounts counts{count_layers<BlurConv2d>(model), count_layers<BlurMaxPool2d>(model)};
  if (counts.convolutions + counts.max_pools == 0) {
    warn(
        "blurpool changed nothing: the model has no max-pool, and no strided convolution of {} or "
        "more channels",
        options.min_channels);
  }
  return counts;
}

AlgorithmPtr blurpool(const BlurPoolOptions& options) {
  return std::make_shared<BlurPool>(options);
}

}  // namespace stretto::algorithms
