#include <bit>
#include <cmath>

#include "cpu/backend.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// Every 16-bit value, the halfway point to the next, and the floats on each side of those.
template <class Narrow>
Floats hard_values() {
  Floats values{65519.99F, 65520, 1e-45F, 3.4e38F};
  for (uint32_t bits = 0; bits < 0xFFFF; ++bits) {
    const auto value = [](uint32_t of) {
      return double{static_cast<float>(std::bit_cast<Narrow>(static_cast<uint16_t>(of)))};
    };
    for (const double point : {value(bits), (value(bits) + value(bits + 1)) / 2}) {
      const auto exact = static_cast<float>(point);
      values.insert(values.end(),
                    {exact, std::nextafter(exact, INFINITY), std::nextafter(exact, -INFINITY)});
    }
  }
  return values;
}

}  // namespace

TEST_CASE_TEMPLATE("vectorized conversion rounds as the scalar one does", Narrow, Float16,
                   BFloat16) {
  const Floats values = hard_values<Narrow>();
  const std::string usual = cpu::instruction_set();
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    cpu::use_instruction_set(instruction_set);
    const Tensor narrowed = to(tensor(values), dtype_of<Narrow>());
    const auto* found = narrowed.data<Narrow>();
    const Floats widened = to(narrowed, DType::float32).to_vector();
    int wrong = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const Narrow expected(values[i]);
      const bool agrees = std::isnan(values[i]) ? std::isnan(widened[i])
                                                : widened[i] == static_cast<float>(expected);
      wrong += found[i].bits == expected.bits && agrees ? 0 : 1;
    }
    CHECK_MESSAGE(wrong == 0, instruction_set);
  }
  cpu::use_instruction_set(usual);
}

TEST_CASE("16-bit arithmetic on large tensors is widened a piece at a time") {
  const Tensor wide =
      contiguous(to(to(float_pattern({3, 7, 131, 101}, 0), DType::bfloat16), DType::float32),
                 Layout::channels_last);
  const Tensor narrow = to(wide, DType::bfloat16);
  narrow += relu(narrow);
  CHECK(relative_error(narrow, wide + relu(wide)) == 0);
}

TEST_CASE(
    "float16 convolutions are widened, and wide bfloat16 ones are oneDNN's where it has them") {
  const auto chosen = [](DType dtype, int64_t size) {
    const TensorOptions options{.dtype = dtype, .layout = Layout::channels_last};
    return std::string(backend_for(Device::cpu())
                           .kernels()
                           .chosen(kernels::Conv2d{{.padding = size / 2},
                                                   empty({2, 64, 8, 8}, options),
                                                   empty({64, 64, size, size}, options),
                                                   {},
                                                   empty({2, 64, 8, 8}, options)}));
  };
  CHECK(chosen(DType::float16, 3) == "widened");
  CHECK(chosen(DType::bfloat16, 3) == "winograd");
  const bool is_native = describe(Device::cpu()).find("with bfloat16") != std::string::npos;
  CHECK(chosen(DType::bfloat16, 1) == (is_native ? "onednn" : "direct"));
}

}  // namespace stretto::testing
