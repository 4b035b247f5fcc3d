#include "core/check.h"
#include "image_classifier.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/whitening.h"

namespace stretto::nn {
namespace {

ModulePtr identity_conv(int64_t inputs, int64_t outputs) {
  auto conv = padded_conv(inputs, outputs, 3);
  dirac_(conv->weight());
  return conv;
}

ModulePtr unscaled_norm(int64_t channels) {
  auto norm = batch_norm({.num_features = channels, .eps = 1e-12, .momentum = 0.4});
  norm->weight().set_requires_grad(false);
  return norm;
}

ModulePtr conv_group(int64_t inputs, int64_t outputs) {
  return std::make_shared<Pipeline>(Named<ModulePtr>{{"conv1", identity_conv(inputs, outputs)},
                                                     {"pool", max_pool2d({.kernel_size = 2})},
                                                     {"norm1", unscaled_norm(outputs)},
                                                     {"gelu1", gelu()},
                                                     {"conv2", identity_conv(outputs, outputs)},
                                                     {"norm2", unscaled_norm(outputs)},
                                                     {"gelu2", gelu()}});
}

}  // namespace

std::vector<Option> AirbenchOptions::describe() {
  std::vector<Option> options = describe_classifier(*this);
  options.emplace_back("widths", widths, "The channels of each group, which halves the images",
                       OptionRules{Range::between(1, 4096)});
  return options;
}

ModelPtr airbench(const AirbenchOptions& options) {
  checked("airbench", options);
  require<UsageError>(!options.widths.empty() && options.widths.size() <= 16,
                      "airbench: needs 1 to 16 widths, not {}", options.widths.size());
  const auto stem = whitening_stem({.in_channels = options.in_channels});
  const auto groups = sequential({gelu()});
  int64_t channels = stem->out_channels();
  for (const int64_t width : options.widths)
    groups->append(conv_group(std::exchange(channels, width), width));
  const auto head =
      linear({.in_features = channels, .out_features = options.num_classes, .bias = false});
  const Tensor weight = head->weight().detach();
  if (weight.numel() > 1) weight /= sqrt(var(weight));
  const ModulePtr scale = function([channels](const Tensor& logits) { return logits / channels; });
  scale->allow_capture();
  return make_classifier({{"whiten", stem},
                          {"layers", groups},
                          {"pool", adaptive_max_pool2d(1)},
                          {"flatten", flatten()},
                          {"head", head},
                          {"scale", scale}},
                         options);
}

}  // namespace stretto::nn
