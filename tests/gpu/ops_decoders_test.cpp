#include "autograd/evaluation.h"
#include "autograd/frozen_linear.h"
#include "gpu/gpu.h"
#include "testing/on_any_device.h"
#include "testing/tiny_decoder.h"

namespace stretto::testing {

TEST_CASE("decoders give the CPU's logits on the GPU, with a cache too") {
  for (const char* name : {"gpt2", "qwen2 with a window"}) {
    const auto model = tiny_decoder(read_golden("decoders")[name]["config"]);
    const Tensor tokens = label_pattern({2, 5}, 0, 50);
    const Tensor expected = (*model)(tokens);
    model->to(gpu);
    CHECK(relative_error((*model)(tokens.to(gpu)), expected) < 1e-5);
    check_cached_logits(*model, gpu, is_emulated() ? 7 : 70);
  }
}

TEST_CASE("the head's fused loss and frozen layers give the CPU's gradients, in 16 bits too") {
  for (const std::optional<DType> narrow :
       {std::optional<DType>(), std::optional(DType::bfloat16)}) {
    const auto results = [&](Device device) {
      const Autocast autocast(narrow);
      const auto input = [&](const Shape& shape, int seed) {
        return float_pattern(shape, seed).to(device).set_requires_grad();
      };
      const Tensors inputs{input({9, 16}, 0), input({9, 4}, 1), input({8, 4}, 2),
                           input({24, 8}, 3)};
      const Tensor frozen = float_pattern({8, 16}, 4).to(device);
      const Tensor y =
          frozen_linear(inputs[0], FrozenWeight::quantized(frozen), {}, inputs[1], inputs[2]) +
          frozen_linear(inputs[0], {frozen.to(DType::bfloat16)});
      const Tensor labels = label_pattern({9}, 5, 24).to(device);
      return grad(linear_cross_entropy(y, inputs[3], labels, {.logit_cap = 4}) +
                      linear_cross_entropy(y, inputs[3], labels, {.ignore_index = 5}).square() +
                      linear_cross_entropy(y, inputs[3], labels, {Reduction::none}).square().mean(),
                  inputs);
    };
    check_agreement(results(gpu), results(Device::cpu()), narrow ? 3e-2 : 1e-5);
  }
}

}  // namespace stretto::testing
