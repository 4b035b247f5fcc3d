#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "image_classifier.h"
#include "nn/config_file.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/models.h"
#include "stretto/nn/residual.h"

namespace stretto::nn {
namespace {

/// Blocks in a row, of which only the first has the stride.
struct BlockRun {
  int stage;
  int repeats;
  int64_t kernel_size;
  int64_t stride;
  double expansion;
  int64_t channels;
  bool is_gated = true;
  bool has_relu = false;
};

constexpr std::array<BlockRun, 7> efficientnet_runs{{{0, 1, 3, 1, 1, 16},
                                                     {1, 2, 3, 2, 6, 24},
                                                     {2, 2, 5, 2, 6, 40},
                                                     {3, 3, 3, 2, 6, 80},
                                                     {4, 3, 5, 1, 6, 112},
                                                     {5, 4, 5, 2, 6, 192},
                                                     {6, 1, 3, 1, 6, 320}}};
constexpr std::array<BlockRun, 7> small_mobilenet_runs{{{0, 1, 3, 2, 1, 16, true, true},
                                                        {1, 1, 3, 2, 4.5, 24, false, true},
                                                        {1, 1, 3, 1, 3.67, 24, false, true},
                                                        {2, 1, 5, 2, 4, 40},
                                                        {2, 2, 5, 1, 6, 40},
                                                        {3, 2, 5, 1, 3, 48},
                                                        {4, 3, 5, 2, 6, 96}}};
constexpr std::array<BlockRun, 9> large_mobilenet_runs{{{0, 1, 3, 1, 1, 16, false, true},
                                                        {1, 1, 3, 2, 4, 24, false, true},
                                                        {1, 1, 3, 1, 3, 24, false, true},
                                                        {2, 3, 5, 2, 3, 40, true, true},
                                                        {3, 1, 3, 2, 6, 80, false},
                                                        {3, 1, 3, 1, 2.5, 80, false},
                                                        {3, 2, 3, 1, 2.3, 80, false},
                                                        {4, 2, 3, 1, 6, 112},
                                                        {5, 3, 5, 2, 6, 160}}};

/// The nearest multiple of 8 that is at most a tenth less.
int64_t in_eights(double channels) {
  const int64_t rounded = std::max<int64_t>(static_cast<int64_t>(channels + 4) / 8 * 8, 8);
  return static_cast<double>(rounded) < 0.9 * channels ? rounded + 8 : rounded;
}

/// Squeeze and excitation.
class ChannelGate : public Module {
 public:
  ChannelGate(int64_t channels, int64_t squeezed, bool is_mobile)
      : layers_{add_module("conv_reduce", conv2d({channels, squeezed, 1})),
                add_module("act1", is_mobile ? ModulePtr(relu()) : silu()),
                add_module("conv_expand", conv2d({squeezed, channels, 1})),
                add_module("gate", is_mobile ? hardsigmoid() : sigmoid())} {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    return x * run_layers(layers_, stretto::adaptive_avg_pool2d(x, 1));
  }

 private:
  std::vector<Child> layers_;
};

class InvertedResidual : public ResidualBlock {
 public:
  explicit InvertedResidual(const Named<ModulePtr>& branch) {
    std::vector<Child> layers;
    for (const auto& [name, layer] : branch) layers.push_back(add_module(name, layer));
    layers.push_back(add_module("act", identity()));
    connect(layers);
    allow_capture();
  }
};

ModulePtr mobile_block(const BlockRun& run, int64_t inputs, bool is_mobile) {
  const auto activation = [&] {
    return run.has_relu ? ModulePtr(relu()) : is_mobile ? hardswish() : silu();
  };
  const bool expands = run.stage > 0;
  const int64_t width = in_eights(static_cast<double>(inputs) * run.expansion);
  Named<ModulePtr> layers;
  int number = 0;
  const auto add = [&](const char* name, const std::shared_ptr<Conv2d>& conv, bool activates) {
    layers.emplace_back(name, conv);
    layers.emplace_back(fmt::format("bn{}", ++number), batch_norm({conv->out_channels()}));
    if (activates) layers.emplace_back(fmt::format("act{}", number), activation());
  };
  if (expands) add("conv_pw", padded_conv(inputs, width, 1), true);
  add("conv_dw", padded_conv(width, width, run.kernel_size, run.stride, width), true);
  if (run.is_gated) {
    const int64_t squeezed = is_mobile ? in_eights(static_cast<double>(width) / 4) : inputs / 4;
    layers.emplace_back("se", std::make_shared<ChannelGate>(width, squeezed, is_mobile));
  }
  add(expands ? "conv_pwl" : "conv_pw", padded_conv(width, run.channels, 1), false);
  if (run.stride == 1 && inputs == run.channels) return std::make_shared<InvertedResidual>(layers);
  return std::make_shared<Pipeline>(layers);
}

class EfficientNet : public Pipeline {
 public:
  explicit EfficientNet(const Named<ModulePtr>& layers) : Pipeline(layers) { allow_capture(); }
  void check_config(const std::filesystem::path& folder) const override {
    read_efficientnet_config(folder);
  }
};

}  // namespace

std::vector<std::string> enum_names(EfficientNetName /*any*/) {
  return {"efficientnet_b0", "efficientnet_b1",       "efficientnet_b2",      "efficientnet_b3",
          "efficientnet_b4", "mobilenetv3_small_100", "mobilenetv3_large_100"};
}

std::vector<Option> EfficientNetOptions::describe() {
  std::vector<Option> options = describe_classifier(*this);
  options.insert(options.begin(), Option("model_name", model_name, "Which network"));
  return options;
}

EfficientNetOptions read_efficientnet_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, [](const Config& config) {
    const std::string name = timm_architecture(config);
    const std::vector<std::string> names = enum_names(EfficientNetName());
    const auto found = std::ranges::find(names, name);
    require<UsageError>(found != names.end(),
                        "the architecture {} is not supported; of its kind, Stretto has {}",
                        in_quotes(name), join(names));
    require_values(config, {{"global_pool", "avg"}});
    return EfficientNetOptions{static_cast<EfficientNetName>(found - names.begin()),
                               config.value("num_classes", int64_t{1000}),
                               timm_arguments(config).value("in_chans", int64_t{3})};
  });
}

ModelPtr efficientnet(const EfficientNetOptions& options) {
  checked("efficientnet", options);
  const bool is_small = options.model_name == EfficientNetName::mobilenetv3_small_100;
  const bool is_mobile = is_small || options.model_name == EfficientNetName::mobilenetv3_large_100;
  constexpr std::array<std::pair<double, double>, 7> scales{
      {{1, 1}, {1, 1.1}, {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8}, {1, 1}, {1, 1}}};
  const auto [widening, deepening] = scales.at(static_cast<size_t>(options.model_name));
  const auto activation = is_mobile ? hardswish : silu;

  int64_t channels = is_mobile ? 16 : in_eights(32 * widening);
  Named<ModulePtr> layers{{"conv_stem", padded_conv(options.in_channels, channels, 3, 2)},
                          {"bn1", batch_norm({channels})},
                          {"act1", activation()}};
  std::vector<std::shared_ptr<Sequential>> stages;
  for (BlockRun run : !is_mobile ? std::span<const BlockRun>(efficientnet_runs)
                      : is_small ? std::span<const BlockRun>(small_mobilenet_runs)
                                 : std::span<const BlockRun>(large_mobilenet_runs)) {
    if (run.stage == std::ssize(stages)) stages.push_back(sequential({}));
    run.channels = in_eights(static_cast<double>(run.channels) * widening);
    for (int i = 0; i < std::ceil(run.repeats * deepening); ++i, run.stride = 1)
      stages.back()->append(mobile_block(run, std::exchange(channels, run.channels), is_mobile));
  }
  if (is_mobile) {
    stages.push_back(sequential({std::make_shared<Pipeline>(
        Named<ModulePtr>{{"conv", padded_conv(channels, 6 * channels, 1)},
                         {"bn1", batch_norm({6 * channels})},
                         {"act1", activation()}})}));
    channels *= 6;
  }
  layers.emplace_back("blocks", sequential({stages.begin(), stages.end()}));

  const int64_t features = is_small ? 1024 : in_eights(1280 * widening);
  if (is_mobile) layers.emplace_back("global_pool", adaptive_avg_pool2d(1));
  layers.emplace_back("conv_head", conv2d({.in_channels = channels,
                                           .out_channels = features,
                                           .kernel_size = 1,
                                           .bias = is_mobile}));
  if (!is_mobile) layers.emplace_back("bn2", batch_norm({features}));
  layers.emplace_back("act2", activation());
  if (!is_mobile) layers.emplace_back("global_pool", adaptive_avg_pool2d(1));
  initialize_convolutions(Pipeline(layers));
  layers.emplace_back("flatten", flatten());
  layers.emplace_back("classifier", linear({features, options.num_classes}));
  return make_classifier<EfficientNet>(layers, options);
}

}  // namespace stretto::nn
