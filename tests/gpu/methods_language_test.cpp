#include "gpu/training.h"
#include "testing/language.h"
#include "testing/methods.h"
#include "testing/on_any_device.h"

namespace stretto::testing {

TEST_CASE("BERT trains on the GPU as transformers does under Composer") {
  const json runs = read_golden("bert_runs");
  for (size_t i = 0; i < runs.size(); ++i) {
    // A classifier, and all the methods at once; the emulator would take a minute over the rest.
    if (!is_emulated() || i == 2 || i + 1 == runs.size())
      check_bert_run(runs[i], gpu, DType::float32);
  }
}

TEST_CASE("with dropout, and in 16 bits, BERT's losses on the GPU are the CPU's") {
  for (const Precision precision : {Precision::fp32, Precision::amp_bf16}) {
    const auto losses = [&](Device device) {
      TrainerOptions options = small_bert_run("2ba", device);
      options.eval_dataloader = nullptr;
      options.precision = precision;
      if (precision != Precision::fp32)
        options.algorithms = {make_method("low_precision_layernorm", json::object())};
      return tensor(logged_values(options));
    };
    CHECK(relative_error(losses(gpu), losses(Device::cpu())) <
          (precision == Precision::fp32 ? 1e-4 : 2e-2));
  }
}

TEST_CASE("on the GPU, an embedding's padding row gets no gradient") { check_padding_index(gpu); }

}  // namespace stretto::testing
