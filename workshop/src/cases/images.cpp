#include <fmt/format.h>

#include "cases/cases.h"

namespace stretto::kernels {
namespace {

std::string tuple(Size2d size) { return fmt::format("({}, {})", size.height, size.width); }

void add_convolutions(OpCases& cases) {
  const auto add = [&](const Input& images, const Input& weight, const ConvOptions& options,
                       bool has_bias = false) {
    std::vector<Input> inputs{images, weight};
    if (has_bias) inputs.push_back({{weight.shape[0]}});
    cases.push_back(
        {fmt::format("F.conv2d(a, b, {}, {}, {}, {}, {})", has_bias ? "c" : "None",
                     tuple(options.stride), tuple(options.padding), tuple(options.dilation),
                     options.groups),
         inputs, [=](Args x) { return conv2d(x[0], x[1], has_bias ? x[2] : Tensor(), options); }});
  };
  // Winograd's: whole and partial tiles and vectors, each padding, and several blocks and threads.
  add({{2, 16, 8, 8}}, {{16, 16, 3, 3}}, {.padding = 1});
  add({{1, 3, 5, 7}}, {{5, 3, 3, 3}}, {.padding = 1}, true);
  add({{1, 1, 3, 3}}, {{1, 1, 3, 3}}, {});
  add({{3, 17, 9, 6}}, {{35, 17, 3, 3}}, {.padding = {0, 2}}, true);
  add({{1, 48, 5, 4}}, {{33, 48, 3, 3}}, {.padding = {2, 0}});
  add({{5, 4, 29, 18}}, {{7, 4, 3, 3}}, {.padding = 1});
  add({{1, 2, 7, 141}}, {{3, 2, 3, 3}}, {.padding = 1});
  add({{3, 5, 6, 7}, -1, 1, Role::constant}, {{9, 5, 3, 3}}, {.padding = 1});
  add({{3, 5, 6, 7}}, {{9, 5, 3, 3}, -1, 1, Role::constant}, {.padding = 1});
  // Edge tiles of each height and width.
  add({{3, 3, 6, 7}}, {{2, 3, 3, 3}}, {.padding = 1});
  add({{3, 3, 7, 5}}, {{2, 3, 3, 3}}, {.padding = 1});
  add({{3, 3, 5, 6}}, {{2, 3, 3, 3}}, {.padding = 1});
  // The direct method's, from 16 channels: strides that leave pixels over, or pass them by.
  add({{2, 17, 7, 8}}, {{35, 17, 3, 3}}, {.stride = 2}, true);
  add({{2, 16, 9, 7}}, {{19, 16, 2, 2}}, {.stride = 3, .padding = 1});
  add({{1, 16, 8, 9}}, {{16, 16, 5, 2}}, {.stride = {1, 2}, .padding = {3, 0}});
  add({{3, 35, 5, 7}}, {{17, 35, 1, 1}}, {}, true);
  // The others.
  add({{1, 3, 2, 5}}, {{5, 3, 3, 3}}, {.padding = 1});
  add({{2, 3, 5, 5}}, {{5, 3, 3, 3}}, {.padding = 3});
  add({{3, 16, 9, 8}}, {{32, 16, 3, 3}}, {.stride = 2, .padding = 1});
  add({{3, 16, 8, 9}}, {{32, 16, 1, 1}}, {.stride = 2});
  add({{1, 5, 7, 7}}, {{3, 5, 1, 1}}, {}, true);
  add({{1, 3, 13, 11}}, {{7, 3, 7, 7}}, {.stride = 2, .padding = 3});
  add({{2, 3, 11, 9}}, {{5, 3, 3, 2}}, {.stride = {1, 3}, .padding = {2, 1}, .dilation = {2, 3}},
      true);
  add({{2, 6, 7, 5}}, {{9, 2, 3, 3}}, {.padding = 1, .groups = 3}, true);
  add({{1, 19, 7, 5}}, {{19, 1, 3, 3}}, {.stride = 2, .padding = 1, .groups = 19});
}

void add_batch_norms(OpCases& cases) {
  for (const Shape& shape :
       {Shape{5, 3}, Shape{1, 19, 7}, Shape{1, 3, 5, 7}, Shape{3, 35, 21, 19}}) {
    const Input images{shape, -1, 3};
    const Input channel{{shape[1]}, 0.5, 1.5};
    const Input statistic{{shape[1]}, 0.5, 1.5, Role::constant};
    cases.push_back({"F.batch_norm(a, None, None, training=True)", {images}, [](Args x) {
                       return batch_norm(x[0], {});
                     }});
    cases.push_back({"F.batch_norm(a, None, None, b, c, True)",
                     {images, channel, channel},
                     [](Args x) { return batch_norm(x[0], {.weight = x[1], .bias = x[2]}); }});
    cases.push_back(
        {"F.batch_norm(a, d, e, b, c, eps=0.1)",
         {images, channel, channel, statistic, statistic},
         [](Args x) { return batch_norm(x[0], {x[1], x[2], x[3], x[4], {}, false, 0.1, 0.1}); }});
  }
}

void add_group_norms(OpCases& cases) {
  for (const Shape& shape :
       {Shape{5, 12}, Shape{1, 6, 7}, Shape{2, 24, 5, 3}, Shape{3, 42, 13, 11}}) {
    const Input images{shape, -1, 3};
    const Input channel{{shape[1]}, 0.5, 1.5};
    cases.push_back({"F.group_norm(a, 1)", {images}, [](Args x) { return group_norm(x[0], 1); }});
    cases.push_back({"F.group_norm(a, 3, b, c, 0.1)", {images, channel, channel}, [](Args x) {
                       return group_norm(x[0], 3, x[1], x[2], 0.1);
                     }});
  }
}

ChainStage stage(const Tensor& conv_weight, const Tensor& weight, const Tensor& bias,
                 int64_t stride = 1, ChainActivation activation = ChainActivation::relu) {
  return {
      conv_weight, {.stride = stride, .padding = 1}, {.weight = weight, .bias = bias}, activation};
}

/// In PyTorch's expressions, `stage` is a padded convolution, if it has a weight, and then a norm.
void add_chains(OpCases& cases) {
  for (const Shape& shape : {Shape{1, 3, 5, 7}, Shape{2, 16, 8, 8}, Shape{3, 19, 9, 6}}) {
    const int64_t width = shape[1];
    const Input filters{{width, width, 3, 3}};
    const Input scale{{width}, 0.5, 1.5};
    const Input shift{{width}, -0.5, 0.5};
    std::vector<Input> block{{shape}, filters, scale, shift, filters, scale, shift};
    const auto identity_block = [](Args x) {
      return conv_chain(x[0], {stage(x[1], x[2], x[3]), stage(x[4], x[5], x[6])}, x[0]);
    };
    const char* identity_torch = "(stage(stage(a, b, c, d).relu(), e, f, g) + a).relu()";
    cases.push_back({identity_torch, block, identity_block});
    cases.push_back({"stage(stage(a, b, c, d, 2).relu(), e, f, g)", block, [](Args x) {
                       return conv_chain(x[0], {stage(x[1], x[2], x[3], 2),
                                                stage(x[4], x[5], x[6], 1, ChainActivation::none)});
                     }});
    cases.push_back({"stage(stage(a, b, c, d).relu(), e, f, g, 2).relu()", block, [](Args x) {
                       return conv_chain(x[0],
                                         {stage(x[1], x[2], x[3]), stage(x[4], x[5], x[6], 2)});
                     }});
    cases.push_back(
        {"stage(stage(a, b, c, d), e, f, g) + a", block, [](Args x) {
           const ChainActivation none = ChainActivation::none;
           return conv_chain(
               x[0], {stage(x[1], x[2], x[3], 1, none), stage(x[4], x[5], x[6], 1, none)}, x[0]);
         }});
    cases.push_back({"(stage(stage(a, None, b, c).relu(), d, e, f) + g).relu()",
                     {{shape}, scale, shift, filters, scale, shift, {shape}},
                     [](Args x) {
                       return conv_chain(x[0], {stage({}, x[1], x[2]), stage(x[3], x[4], x[5])},
                                         x[6]);
                     }});
    // With less and less wanted of the first stage.
    for (const std::vector<int>& frozen : {std::vector{0}, {1}, {2, 3}}) {
      for (const int input : frozen) block[input].role = Role::constant;
      cases.push_back({identity_torch, block, identity_block});
    }
  }
  const Input statistic{{5}, 0.5, 1.5, Role::constant};
  cases.push_back(
      {"F.batch_norm(F.conv2d(F.batch_norm(F.conv2d(a, b), d, e, c, c).relu(), b), e, d, c).relu()",
       {{{1, 5, 9, 7}}, {{5, 5, 3, 3}}, {{5}, 0.5, 1}, statistic, statistic},
       [](Args x) {
         return conv_chain(x[0],
                           {{x[1], {}, {x[2], x[2], x[3], x[4], {}, false}, ChainActivation::relu},
                            {x[1], {}, {x[2], {}, x[4], x[3], {}, false}, ChainActivation::relu}});
       }});
  cases.push_back({"F.batch_norm(F.conv2d(a, b, c), d, e, c).relu()",
                   {{{2, 5, 6, 7}}, {{5, 5, 3, 3}}, {{5}, 0.5, 1}, statistic, statistic},
                   [](Args x) {
                     return conv_chain(x[0], {{.conv_weight = x[1],
                                               .norm = {x[2], {}, x[3], x[4], {}, false},
                                               .activation = ChainActivation::relu,
                                               .conv_bias = x[2]}});
                   }});
  cases.push_back({"F.batch_norm(F.conv2d(a, b, c), None, None, c, training=True)",
                   {{{2, 5, 6, 7}}, {{5, 5, 3, 3}}, {{5}, 0.5, 1}},
                   [](Args x) {
                     return conv_chain(
                         x[0],
                         {{.conv_weight = x[1], .norm = {.weight = x[2]}, .conv_bias = x[2]}});
                   }});
  // A residual that is the input, where the convolution is not one that takes an addend.
  cases.push_back({"(stage(a, b, c, d) + a).relu()",
                   {{{5, 3, 2, 2}}, {{3, 3, 3, 3}}, {{3}}, {{3}}},
                   [](Args x) { return conv_chain(x[0], {stage(x[1], x[2], x[3])}, x[0]); }});
}

/// Blocks that run as one chain. They share two sets of filters, and one norm.
void add_residual_runs(OpCases& cases) {
  const auto torch_block = [](const std::string& x) {
    return fmt::format("(stage(stage(x := {}, b, d, e).relu(), c, d, e) + x).relu()", x);
  };
  const auto blocks = [](Args x, int count) {
    std::vector<ChainStage> stages;
    for (int i = 0; i < count; ++i) {
      stages.insert(stages.end(), {stage(x[1], x[3], x[4]), stage(x[2], x[3], x[4])});
      stages.back().shortcut = 2;
    }
    return stages;
  };
  for (const Shape& shape : {Shape{2, 3, 5, 7}, Shape{2, 17, 6, 4}}) {
    const int64_t width = shape[1];
    const Input filters{{width, width, 3, 3}};
    const std::vector<Input> inputs{
        {shape}, filters, filters, {{width}, 0.5, 1.5}, {{width}, -0.5, 0.5}};
    cases.push_back({torch_block(torch_block(torch_block(torch_block("a")))), inputs,
                     [=](Args x) { return conv_chain(x[0], blocks(x, 4)); }});
    // From a stem, through a block, into a stride.
    cases.push_back(
        {fmt::format("stage({}, b, d, e, 2).relu()", torch_block("stage(a, c, d, e).relu()")),
         inputs, [=](Args x) {
           std::vector<ChainStage> stages = blocks(x, 1);
           stages.insert(stages.begin(), stage(x[2], x[3], x[4]));
           stages.push_back(stage(x[1], x[3], x[4], 2));
           return conv_chain(x[0], stages);
         }});
    // Shortcuts around one stage, the second of which has no convolution.
    cases.push_back(
        {"(stage(x := (stage(a, b, d, e) + a).relu(), None, d, e) + x).relu() + stage(a, c, d, e)",
         inputs, [](Args x) {
           std::vector stages{stage(x[1], x[3], x[4]), stage({}, x[3], x[4])};
           for (ChainStage& each : stages) each.shortcut = 1;
           return conv_chain(x[0], stages) +
                  conv_chain(x[0], {stage(x[2], x[3], x[4], 1, ChainActivation::none)});
         }});
  }
}

void add_resampling(OpCases& cases) {
  for (const Shape& shape : {Shape{1, 3, 7, 9}, Shape{3, 19, 12, 11}}) {
    const auto add = [&](const char* torch, Tensor (*run)(const Tensor&)) {
      cases.push_back({torch, {{shape}}, [run](Args x) { return run(x[0]); }});
    };
    using X = const Tensor&;
    constexpr Interpolation bilinear = Interpolation::bilinear;
    add("F.max_pool2d(a, 2)", [](X a) { return max_pool2d(a, {.kernel_size = 2}); });
    add("F.max_pool2d(a, 3, 2, 1)",
        [](X a) { return max_pool2d(a, {.kernel_size = 3, .stride = 2, .padding = 1}); });
    add("F.max_pool2d(a, (2, 3), (3, 2), 1, (2, 1), True)",
        [](X a) { return max_pool2d(a, {{2, 3}, Size2d(3, 2), 1, {2, 1}, true}); });
    add("F.avg_pool2d(a, 2)", [](X a) { return avg_pool2d(a, {.kernel_size = 2}); });
    add("F.avg_pool2d(a, 3, 2, 1, True)", [](X a) { return avg_pool2d(a, {3, 2, 1, true}); });
    add("F.avg_pool2d(a, (4, 3), 3, 1, True, False)",
        [](X a) { return avg_pool2d(a, {{4, 3}, 3, 1, true, false}); });
    add("F.adaptive_avg_pool2d(a, 1)", [](X a) { return adaptive_avg_pool2d(a, 1); });
    add("F.adaptive_avg_pool2d(a, (5, 13))", [](X a) { return adaptive_avg_pool2d(a, {5, 13}); });
    add("F.adaptive_max_pool2d(a, (4, 3))", [](X a) { return adaptive_max_pool2d(a, {4, 3}); });
    add("F.interpolate(a, (5, 20))", [](X a) { return interpolate(a, {.size = Size2d(5, 20)}); });
    add("F.interpolate(a, scale_factor=0.625)",
        [](X a) { return interpolate(a, {.scale_factor = 0.625}); });
    add("F.interpolate(a, (5, 20), mode='bilinear')",
        [](X a) { return interpolate(a, {.size = Size2d(5, 20), .mode = bilinear}); });
    add("F.interpolate(a, scale_factor=1.7, mode='bilinear')",
        [](X a) { return interpolate(a, {.scale_factor = 1.7, .mode = bilinear}); });
    add("F.interpolate(a, (1, 13), mode='bilinear', align_corners=True)", [](X a) {
      return interpolate(a, {.size = Size2d(1, 13), .mode = bilinear, .align_corners = true});
    });
    add("blur(a, 1)", [](X a) { return blur2d(a); });
    add("blur(a, (2, 3))", [](X a) { return blur2d(a, {2, 3}); });
  }
  cases.push_back({"blur(a, 2)", {{{5, 16, 27, 25}}}, [](Args x) { return blur2d(x[0], 2); }});
}

}  // namespace

void add_image_cases(OpCases& cases) {
  add_convolutions(cases);
  add_batch_norms(cases);
  add_group_norms(cases);
  add_chains(cases);
  add_residual_runs(cases);
  add_resampling(cases);
}

}  // namespace stretto::kernels
