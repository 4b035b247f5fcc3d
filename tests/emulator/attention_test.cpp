#include <cudnn_version.h>

#include "gpu/training.h"
#include "stretto/emulator/emulator.h"

namespace stretto::testing {

TEST_CASE("attention takes cuDNN's plan where there is one, and else our kernel") {
  const auto used_cudnn = [](int64_t length, DType dtype, bool has_alibi) {
    const auto result_on = [&](Device device) {
      const Tensor x = to(to(pattern({2, length, 2, 16}, 0), dtype), device).set_requires_grad();
      const Tensor y =
          attention(x, x, x, {.alibi_slopes = has_alibi ? to(alibi_slopes(2), device) : Tensor()});
      sum(y * y).backward();
      return concatenate({y.detach(), x.grad()});
    };
    emulator::take_activity();
    CHECK(relative_error(result_on(gpu), result_on(Device::cpu())) < 0.02);
    return !emulator::take_activity().cudnn_engines.empty();
  };
  CHECK(used_cudnn(6, DType::bfloat16, false) == (CUDNN_VERSION >= 91700));
  CHECK(!used_cudnn(6, DType::bfloat16, true));
  CHECK(!used_cudnn(6, DType::float32, false));
  const emulator::MachineScope machine({.cudnn_refusal = "no engine"});
  CHECK(!used_cudnn(7, DType::bfloat16, false));
}

}  // namespace stretto::testing
