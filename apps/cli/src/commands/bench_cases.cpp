#include "commands/bench_cases.h"

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/residual.h"

namespace stretto::recipes::commands {
namespace {

using BenchCases = std::vector<BenchCase>;

Shape images(int64_t batch, int64_t channels, int64_t side) {
  return {batch, channels, side, side};
}

void add_blocks(BenchCases& cases) {
  // Three in a row, so that the middle one is fused with both its neighbours.
  const auto add = [&](const char* kind, const Shape& input,
                       const std::function<nn::ModulePtr()>& block) {
    cases.push_back({fmt::format("{} blocks of fused convs, {} channels", kind, input[1]), input,
                     [block] { return nn::sequential({block(), block(), block()}); }});
  };
  for (const Shape& input :
       {images(128, 16, 32), images(128, 32, 16), images(128, 64, 8), images(128, 64, 5),
        images(32, 64, 56), images(32, 128, 28), images(32, 256, 14), images(32, 512, 7)}) {
    add("basic", input, [width = input[1]] {
      return std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{width, width});
    });
  }
  for (const Shape& input : {images(32, 256, 56), images(32, 1024, 14), images(32, 2048, 7)}) {
    add("bottleneck", input, [width = input[1]] {
      return std::make_shared<nn::Bottleneck>(nn::BottleneckOptions{width, width / 4, width});
    });
  }
}

void add_convolutions(BenchCases& cases) {
  const auto add = [&](const Shape& input, int64_t outputs, int64_t size, int64_t stride,
                       int64_t groups = 1) {
    const nn::Conv2dOptions options{input[1], outputs, size, stride, size / 2, 1, groups, false};
    cases.push_back({fmt::format("conv {0}x{0}, stride {1}, {2} to {3} channels{4}", size, stride,
                                 input[1], outputs, groups > 1 ? ", grouped" : ""),
                     input, [options] { return nn::conv2d(options); }, input[1] > 3});
  };
  add(images(128, 3, 32), 16, 3, 1);
  add(images(32, 3, 224), 64, 7, 2);
  add(images(500, 256, 7), 256, 3, 1);
  add(images(128, 16, 32), 32, 3, 2);
  add(images(32, 128, 56), 128, 3, 2);
  add(images(32, 512, 14), 512, 3, 2);
  add(images(32, 128, 28), 128, 3, 1, 32);
  add(images(128, 16, 32), 32, 1, 2);
  add(images(32, 512, 28), 1024, 1, 2);
  add(images(32, 256, 14), 1024, 1, 1);
}

void add_other_layers(BenchCases& cases) {
  const auto add = [&](const char* name, const Shape& input, const nn::ModulePtr& layer) {
    cases.push_back({name, input, [layer] { return layer; }});
  };
  const Shape large = images(32, 64, 112);
  add("batch norm", large, nn::batch_norm({.num_features = 64}));
  add("group norm", large, nn::group_norm({.num_groups = 32, .num_channels = 64}));
  add("max pool 3x3, stride 2", large,
      nn::max_pool2d({.kernel_size = 3, .stride = 2, .padding = 1}));
  add("average pool 2x2", large, nn::avg_pool2d({.kernel_size = 2}));
  add("depthwise conv 3x3", large,
      nn::conv2d({.in_channels = 64,
                  .out_channels = 64,
                  .kernel_size = 3,
                  .padding = 1,
                  .groups = 64,
                  .bias = false}));
  add("blur", large, nn::function([](const Tensor& x) { return blur2d(x); }));
  add("relu", large, nn::relu());
  add("gelu", large, nn::gelu());
  add("silu", large, nn::silu());
  add("broadcasts and reductions", large,
      nn::function([](const Tensor& x) { return (x - x.mean({0, 2, 3}, true)) * x.sum(1, true); }));
  add("an RMS norm and a gate, compiled", {32768, 768}, compile(nn::function([](const Tensor& x) {
        return silu(x) * x * (x.square().mean(-1, true) + 1e-6).rsqrt();
      })));
  add("softmax", {4096, 1000}, nn::function([](const Tensor& x) { return softmax(x, -1); }));
  add("layer norm", {2048, 768}, nn::layer_norm({768}));
  add("attention, 12 heads", {16, 128, 12, 64},
      nn::function([](const Tensor& x) { return attention(x, x, x); }));
  cases.push_back({"linear, 768 to 3072 features", {2048, 768}, [] {
                     return nn::linear({.in_features = 768, .out_features = 3072});
                   }});
}

}  // namespace

std::vector<BenchCase> bench_cases() {
  BenchCases cases;
  add_blocks(cases);
  add_convolutions(cases);
  add_other_layers(cases);
  return cases;
}

}  // namespace stretto::recipes::commands
