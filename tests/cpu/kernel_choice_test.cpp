#include <cmath>

#include "cpu/backend.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/nn/models.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"
#include "testing/launches.h"

namespace stretto::testing {
namespace {

using namespace kernels;

Table& table() { return backend_for(Device::cpu()).kernels(); }

}  // namespace

TEST_CASE("float32 gets the tuned kernels, and float64 the reference") {
  const auto chosen = [](DType dtype, int64_t channels, int64_t stride) {
    return table().chosen(Conv2d{{.stride = stride},
                                 empty({1, channels, 8, 8}, {.dtype = dtype}),
                                 empty({16, channels, 3, 3}, {.dtype = dtype})});
  };
  CHECK(chosen(DType::float32, 3, 1) == "winograd");
  CHECK(chosen(DType::float32, 16, 2) == "direct");
  CHECK(chosen(DType::float32, 3, 2) == (STRETTO_HAS_ONEDNN ? "onednn" : "direct"));
  CHECK(table().chosen(Conv2d{{}, empty({1, 16, 3, 9000}), empty({16, 16, 3, 3})}) ==
        (STRETTO_HAS_ONEDNN ? "onednn" : "reference"));
  CHECK(chosen(DType::float64, 16, 1) == "reference");
}

TEST_CASE("a user's kernel gets the calls that it claims") {
  table().add<Unary>(
      {.name = "mine",
       .claims = [](const Unary& k) { return k.op == UnaryOp::exp && k.input.numel() == 3; },
       .run = [](const Unary& k, Stream) { fill_(k.output, 42); }});
  CHECK(exp(zeros({3})).to_vector() == Floats(3, 42));
  CHECK(exp(zeros({2})).to_vector() == Floats(2, 1));
  table().remove("mine");
  CHECK(exp(zeros({3})).to_vector() == Floats(3, 1));
  CHECK_FAILS(Table().run(Fill{}, {}), "fill", "no kernel on cpu");
  CHECK_REFUSED(zeros({1}, {.device = Device::gpu()}), "cannot use gpu:0");
}

TEST_CASE(
    "residual blocks need a pass for batch norm only where the images shrink, and at the end") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  const Launches<BatchNormApply> applied;
  const Launches<Unary> activations;
  model->forward(float_pattern({2, 3, 16, 16}, 0));
  CHECK(applied.count() == 2 + 2 + 1);  // Before each projection, after it, and last, of 21 norms.
  CHECK(activations.count() == 0);
}

TEST_CASE("each instruction set can be chosen, down to plain scalars") {
  const std::string usual = cpu::instruction_set();
  for (const std::string& name : cpu::instruction_sets()) {
    MESSAGE("instruction set: ", name);
    cpu::use_instruction_set(name);
    CHECK(cpu::instruction_set() == name);
  }
  cpu::use_instruction_set(usual);
  CHECK_REFUSED(cpu::use_instruction_set("mmx"), "mmx", usual);
}

TEST_CASE("batch statistics stay accurate when the mean is 1,000 deviations") {
  const Tensor images =
      contiguous(float_pattern({16, 5, 23, 21}, 0, 576, 579), Layout::channels_last);
  const Tensor weight =
      float_pattern({5, 5, 3, 3}, 1, 0, 0.1) * reshape(one_hot(tensor<int64_t>({4}), 9), {3, 3});
  const auto variance = [](const Tensor& x) {
    return var(to(x, DType::float64), {0, 2, 3}, false, 0);
  };
  const Tensor moments = empty({2, 5});
  launch(Device::cpu(), ChannelMoments{images, moments});
  CHECK(relative_error(select(moments, 0, 1), variance(images)) < 1e-4);
  const Tensor output = empty({16, 5, 21, 19}, {.layout = Layout::channels_last});
  launch(Device::cpu(), FusedConv2d{{}, images, {}, weight, output, moments});
  CHECK(relative_error(select(moments, 0, 1), variance(output)) < 1e-4);
}

TEST_CASE("a large value reaches beyond its filter only as far as the policy says") {
  for (const int64_t channels : {1, 16}) {
    const Tensor weight = float_pattern({16, channels, 3, 3}, 1);
    const auto leak = [&](double value, int64_t at) {
      const Tensor x = float_pattern({1, channels, 12, 12}, 0);
      const Tensor before = conv2d(x, weight, {}, {.padding = 1});
      fill_(select(select(x, 2, at), 2, at), value);
      const Tensor change = abs(conv2d(x, weight, {}, {.padding = 1}) - before);
      fill_(slice(slice(change, 2, at - 1, at + 2), 3, at - 1, at + 2), 0);
      return max(max(change, {0, 2, 3}) / sum(abs(weight), {1, 2, 3})).item();
    };
    for (const int64_t at : {4, 5, 6, 7}) CHECK(leak(1e8, at) < 1e8 * 1e-5);
    const KernelPolicyScope direct({.direct_convolution = true});
    CHECK(leak(1e8, 5) == 0);
    CHECK(leak(NAN, 5) == 0);
  }
}

TEST_CASE("a ResNet has the same gradients with direct convolution, in either pass") {
  const auto gradient = [](bool forward, bool backward) {
    const nn::ModelPtr model = nn::resnet_cifar({.depth = 8});
    fill_with_patterns(*model);
    const KernelPolicyScope first({.direct_convolution = forward});
    const Tensor loss = sum(square(model->forward(float_pattern({2, 3, 8, 8}, 0))));
    const KernelPolicyScope second({.direct_convolution = backward});
    loss.backward();
    return model->parameters().front().grad();
  };
  for (const bool forward : {false, true})
    CHECK(relative_error(gradient(forward, true), gradient(false, false)) < 1e-3);
}

}  // namespace stretto::testing
