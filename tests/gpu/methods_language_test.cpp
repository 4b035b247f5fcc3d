#include "autograd/evaluation.h"
#include "gpu/training.h"
#include "testing/finetuning.h"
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

TEST_CASE("BERT in graphs, on bucketed batches, has the losses and the weights of eager steps") {
  for (const Precision precision : {Precision::fp32, Precision::amp_bf16}) {
    const auto run = [&](bool with_graphs) {
      TrainerOptions options = small_bert_run("6ba", gpu);
      nn::BertOptions bert = small_bert();
      bert.hidden_dropout_prob = bert.attention_probs_dropout_prob =
          0;  // Filler would shift the draws.
      options.model = nn::bert_mlm(bert);
      fill_by_name(*options.model);
      options.optimizer = optim::sgd(options.model->parameters(), {.lr = 0.1});
      options.eval_dataloader = nullptr;
      options.precision = precision;
      options.capture_graphs = with_graphs;
      const Messages warnings;
      const Tensor losses = tensor(logged_values(options));
      CHECK(warnings.text.find("eagerly") == std::string::npos);
      return Tensors{losses, all_weights(*options.model)};
    };
    check_agreement(run(true), run(false), precision == Precision::fp32 ? 1e-5 : 1e-2);
  }
}

TEST_CASE("fine-tuning in graphs, on bucketed batches, has TRL's losses") {
  for (const char* name : {"sft, full", "dpo, lora"}) {
    TrainerOptions options = finetuning_run(name);
    options.device = gpu;
    options.precision = Precision::fp32;
    options.capture_graphs = true;
    if (is_emulated()) options.max_duration = "5ba";
    const Messages warnings;
    const Tensor losses = tensor(logged_values(options));
    CHECK(warnings.text.find("eagerly") == std::string::npos);
    const Tensor expected = tensor(read_golden("finetuning")["runs"][name].get<Doubles>());
    CHECK(relative_error(losses, expected.slice(0, 0, is_emulated() ? 5 : 10)) < 1e-4);
  }
}

TEST_CASE("a callback within a step sees BERT's batch as it is, and may be what gives it labels") {
  for (const Event event : {Event::before_forward, Event::after_loss}) {
    TrainerOptions options = small_bert_run("2ba", gpu);
    options.eval_dataloader = nullptr;
    options.capture_graphs = true;
    Tensor labels;
    const auto hide = on_event(Event::batch_start, [&](State& state, Logger&) {
      labels = state.batch.targets;
      if (event == Event::before_forward) state.batch.targets = {};
    });
    options.callbacks = {hide, on_event(event, [&](State& state, Logger&) {
                           CHECK(state.batch.inputs.shape() == labels.shape());
                           state.batch.targets = labels;
                         })};
    const Messages messages;
    CHECK(logged_values(options).size() == 2);
    CHECK_MENTIONS(messages.text, "steps run eagerly");
  }
}

TEST_CASE("on the GPU, an embedding's padding row gets no gradient") { check_padding_index(gpu); }

}  // namespace stretto::testing
