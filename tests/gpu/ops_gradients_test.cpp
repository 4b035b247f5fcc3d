#include "autograd/evaluation.h"
#include "gpu/gpu.h"
#include "stretto/core/random.h"
#include "stretto/program/program.h"
#include "stretto/runtime/graph.h"

namespace stretto::testing {
namespace {

/// Of images [N, 2, 4, 4] and filters [4, 2, 3, 3], through each kind of fused operation.
Tensor fused_network(const Tensor& images, const Tensor& filters) {
  const Tensor maps = conv_chain(images, {{filters, {.padding = 1}, {}, ChainActivation::relu}});
  const Tensor tokens = reshape(group_norm(max_pool2d(maps, {}), 2), {-1, 4, 1, 4});
  const Tensor mixed = layer_norm(attention(tokens, tokens, tokens, {.dropout = 0.25}),
                                  {.residual = tokens, .dropout = 0.25});
  return softmax(silu(flatten(mixed, 1)), 1);
}

}  // namespace

TEST_CASE("second derivatives and traced programs are on the GPU what they are on the CPU") {
  const auto results = [](Device device) {
    seed_all(1);
    const Tensor images = to(pattern({3, 2, 4, 4}, 0), device).set_requires_grad();
    const Tensor filters = to(pattern({4, 2, 3, 3}, 1), device).set_requires_grad();
    const Program program =
        trace([&](const Tensor& x) { return fused_network(x, filters); }, slice(images, 0, 0, 2));
    const Tensor slopes = grad(sum(square(program(images))), {images}, {.create_graph = true})[0];
    return grad(sum(square(slopes)), {images, filters});
  };
  check_agreement(results(gpu), results(Device::cpu()), 1e-10);
}

TEST_CASE("a checkpoint in a graph draws the same dropout twice in each replay") {
  const Tensor x = to(float_pattern({8, 16}, 0), gpu).set_requires_grad();
  const auto gradients = [&](bool is_captured) {
    const Tensor result = zeros_like(x);
    const auto block = [](const Tensor& y) { return sin(dropout(y, 0.5)); };
    const auto step = [&] {
      const Tensor hidden = is_captured ? checkpoint(block, x) : block(x);
      copy_(result, grad(sum(dropout(hidden, 0.5)), {x})[0]);
    };
    std::optional<Graph> graph;
    if (is_captured) graph.emplace(gpu, step);
    seed_all(2);
    Tensors all;
    for (int i = 0; i < 3; ++i) {
      graph ? graph->replay() : step();
      all.push_back(clone(result));
    }
    return all;
  };
  check_agreement(gradients(true), gradients(false), 0);
}

}  // namespace stretto::testing
