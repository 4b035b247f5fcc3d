#include "testing/finetuning.h"

#include "autograd/evaluation.h"
#include "stretto/algorithms/all.h"
#include "stretto/nn/bert.h"
#include "stretto/trainer/callbacks.h"
#include "testing/language.h"
#include "testing/ranks.h"
#include "testing/training.h"

namespace stretto::testing {

TEST_CASE("full, LoRA and DPO training have TRL's losses, however the batches are split") {
  const json runs = read_golden("finetuning")["runs"];
  for (const auto& run : runs.items()) {
    INFO(run.key());
    const auto check = [&](const Doubles& losses) {
      REQUIRE(losses.size() == 10);
      CHECK((tensor(losses) / tensor(run.value().get<Doubles>()) - 1).abs().max().item() < 1e-4);
    };
    for (const int64_t microbatch : {6, 4, 1}) {
      TrainerOptions options = finetuning_run(run.key());
      options.device_train_microbatch_size = microbatch;
      check(losses_of(options));
    }
    for (const int stage : {2, 3}) {
      const Strings errors = errors_on_threads(3, [&](const CommunicatorPtr& ranks) {
        TrainerOptions options = finetuning_run(run.key(), 3);
        options.communicator = ranks;
        options.zero_stage = stage;
        const Doubles losses = losses_of(options);
        if (ranks->rank() == 0) check(losses);
      });
      const bool copies_model =
          stage == 3 && run.key().starts_with("dpo") && !run.key().ends_with("lora");
      CHECK_MESSAGE(errors[0].empty() != copies_model, errors[0]);
    }
  }
}

TEST_CASE("packed conversations see nothing of each other") {
  for (const char* name : {"gpt2", "mistral", "qwen3"}) {
    INFO(name);
    json config = read_golden("decoders")[name]["config"];
    config["vocab_size"] = 340;
    const auto model = tiny_decoder(config);
    const auto results = [&](const Tensor& loss) {
      Tensors all = grad(loss, model->parameters());
      for (Tensor& gradient : all) gradient = gradient.flatten();
      return Tensors{loss, concatenate(all)};
    };
    const auto fused = [&](const Batch& batch) {
      return results(model->named_losses((*model)(batch), batch).at("total"));
    };
    const auto by_logits = [&](const Batch& batch) {
      return results(model->loss(model->forward_batch(batch), batch));
    };
    Batch apart =
        data::loader(finetuning_run("sft, full").train_dataloader->dataset(), {.batch_size = 12})
            ->batch(0, 0);
    apart.extras.erase("position_ids");
    const Batch packed = finetuning_run("sft, full", 1, 200).train_dataloader->batch(0, 0);
    CHECK(packed.size() < 6);
    const Tensors expected = by_logits(apart);
    for (const Tensors& found :
         {fused(apart), fused(packed), by_logits(packed),
          fused(model->bucketed(packed).value_or(nn::BucketedBatch()).batch),
          results(model->token_losses(packed).sum() / model->loss_weight(packed))})
      check_agreement(found, expected, 1e-5);
  }
}

TEST_CASE("a rank or a microbatch with nothing to score changes nothing") {
  const Tensor tokens = label_pattern({4, 9}, 0, 50);
  const Tensor targets = label_pattern({4, 9}, 1, 50);
  fill_(targets.slice(0, 2), -100);
  const auto trained = [&](const CommunicatorPtr& ranks, int64_t microbatch) {
    TrainerOptions options = finetuning_run("sft, lora");
    options.communicator = ranks;
    options.train_dataloader =
        data::loader(data::tensors(tokens, targets), {.batch_size = 4 / ranks->world_size()});
    options.device_train_microbatch_size = microbatch;
    Trainer(options).fit();
    return all_weights(*options.model);
  };
  const Tensor expected = trained(single_rank(), 4);
  CHECK(relative_error(trained(single_rank(), 1), expected) < 1e-5);
  on_threads(2, [&](const CommunicatorPtr& ranks) {
    CHECK(relative_error(trained(ranks, 2), expected) < 1e-5);
  });
}

TEST_CASE("the head's fused loss is that of the logits, in every form") {
  // So many classes that the rows go in several pieces.
  for (const Shape& sizes : {Shape{0, 5}, Shape{7, 5}, Shape{130, 140'000}}) {
    const Tensor x = float_pattern({sizes[0], 4}, 0).set_requires_grad();
    const Tensor weight = float_pattern({sizes[1], 4}, 1).set_requires_grad();
    const Tensor labels = label_pattern({sizes[0]}, 2, 6) - 1;
    const bool is_large = sizes[1] > 5;
    for (const Reduction reduction : {Reduction::sum, Reduction::none}) {
      for (const bool is_capped : {false, true}) {
        if (is_large && is_capped != (reduction == Reduction::none)) continue;
        const auto results = [&](const Tensor& losses) {
          Tensors all = grad((losses * float_pattern(losses.shape(), 3, 1, 2)).sum(),
                             weight.requires_grad() ? Tensors{x, weight} : Tensors{x});
          all.push_back(losses);
          return all;
        };
        for (const bool trains : {true, false}) {
          if (is_large && !trains) continue;
          weight.set_requires_grad(trains);
          const Tensor logits = is_capped ? tanh(linear(x, weight) / 2) * 2 : linear(x, weight);
          check_agreement(results(linear_cross_entropy(
                              x, weight, labels,
                              {reduction, -1, is_capped ? std::optional(2.0) : std::nullopt})),
                          results(cross_entropy(logits, labels, {reduction, -1})), 1e-5);
        }
      }
    }
  }
  CHECK_FAILS(linear_cross_entropy(ones({2, 3}), ones({4, 2}), tensor<int64_t>({0, 1})),
              "linear_cross_entropy", "[2, 3]", "[4, 2]");
  CHECK_FAILS(linear_cross_entropy(ones({1, 3}), ones({4, 3}), tensor<int64_t>({4})), "4");
}

TEST_CASE("frozen weights take fewer bits, and in 16 they give the same results") {
  for (const char* name : {"gpt2", "tied, with biases", "qwen3"}) {
    for (const DType stored : {DType::bfloat16, DType::float16, DType::float32}) {
      INFO(name, " ", to_string(stored));
      const auto model = tiny_decoder(read_golden("decoders")[name]["config"]);
      for (const Tensor& parameter : model->parameters())
        copy_(parameter.detach(), parameter.detach().to(stored));
      nn::apply_lora(*model);
      Tensors adapters;
      for (const auto& entry : nn::lora_parameters(*model)) {
        copy_(entry.second.detach(),
              float_pattern(entry.second.shape(), std::ssize(adapters), -0.1, 0.1));
        adapters.push_back(entry.second);
      }
      const auto results = [&] {
        const Batch batch{label_pattern({3, 9}, 0, 50), label_pattern({3, 9}, 1, 50)};
        return Tensors{(*model)(batch.inputs), (*model)(batch.inputs.slice(0, 0, 1).slice(1, 0, 3)),
                       grad((*model)(batch).at("cross_entropy"), adapters)[0]};
      };
      const auto types_of_matrices = [&] {
        std::set<DType> types;
        for (const Tensor& x : model->parameters()) {
          if (x.dim() == 2 && !x.requires_grad()) types.insert(x.dtype());
        }
        return types;
      };
      const Tensors expected = results();
      nn::narrow_frozen_weights(*model);
      CHECK(types_of_matrices() == std::set{stored});
      check_agreement(results(), expected, 1e-5);
      nn::narrow_frozen_weights(*model, 8);
      CHECK(types_of_matrices() == std::set{stored, DType::uint8});
      const Tensors rounded = results();
      check_agreement(rounded, expected, 0.03);
      nn::merge_lora(*model);
      CHECK(nn::lora_parameters(*model).empty());
      CHECK(relative_error((*model)(label_pattern({3, 9}, 0, 50)), rounded[0]) < 1e-5);
    }
  }
}

TEST_CASE("LoRA adapts any model with linear layers, and a classifier's head trains whole") {
  TrainerOptions options = tiny_run("2ep");
  options.model = nn::classifier(nn::sequential(
      {nn::flatten(), nn::linear({48, 8}), nn::layer_norm({8}), nn::linear({8, 10})}));
  options.optimizer = optim::adamw(options.model->parameters());
  options.algorithms = {algorithms::lora()};
  StateDict before = options.model->state_dict();
  for (auto& entry : before) entry.second = entry.second.clone();
  Trainer(options).fit();
  Strings changed;
  for (const auto& [name, value] : options.model->state_dict()) {
    if (!before.contains(name) || relative_error(value, before.at(name)) > 0)
      changed.push_back(name);
  }
  CHECK(changed == Strings{"1.lora_A.weight", "1.lora_B.weight", "3.bias", "3.weight"});
  CHECK(options.optimizer->groups()[0].parameters.size() == 4);

  const nn::ModelPtr bert = nn::bert_mlm(small_bert());
  bert->eval();
  const Tensor tokens = label_pattern({2, 5}, 0, 20);
  const Tensor expected = (*bert)(tokens);
  CHECK_REFUSED(nn::apply_lora(*bert, {.target_modules = {"uery"}}),
                "no linear layer's name ends in 'uery'");
  CHECK(nn::apply_lora(*bert, {.target_modules = {"query", "intermediate.dense"}}).size() ==
        2 * static_cast<size_t>(small_bert().num_hidden_layers));
  CHECK(relative_error((*bert)(tokens), expected) < 1e-6);
  (*bert)(tokens).square().sum().backward();
  for (const auto& entry : nn::lora_parameters(*bert)) CHECK(entry.second.grad().defined());
  CHECK_REFUSED(nn::apply_lora(*bert), "has adapters already");
}

TEST_CASE("pairs need dpo, and dpo needs pairs") {
  TrainerOptions options = finetuning_run("dpo, full");
  options.algorithms = {};
  CHECK_REFUSED(Trainer(options).fit(), "need the algorithm dpo");
  options = finetuning_run("sft, full");
  options.algorithms = {algorithms::dpo()};
  CHECK_REFUSED(Trainer(options).fit(), "must be preference pairs");
}

TEST_CASE("the methods for language models change what they say") {
  for (const char* name : {"gpt2", "llama"}) {
    INFO(name);
    const Batch batch{label_pattern({2, 9}, 0, 50), label_pattern({2, 9}, 1, 50)};
    const auto after = [&](const AlgorithmPtr& method, const std::string& layer) {
      tasks::ModelSetup setup{tiny_decoder(read_golden("decoders")[name]["config"])};
      method->set_up_model(tasks::SetupStage::init, setup);
      Tensors seen;
      for (const auto& entry : setup.model->named_modules()) {
        if (entry.first.find(layer) == std::string::npos) continue;
        entry.second->register_forward_hook(
            [&](nn::Module&, const auto& inputs, const auto& outputs) {
              seen = {inputs[0], outputs[0]};
            });
      }
      const Tensor logits = (*setup.model)(batch.inputs);
      CHECK(relative_error((*setup.model)(batch).at("cross_entropy"),
                           setup.model->loss(logits, batch)) < 1e-6);
      seen.push_back(logits);
      return seen;
    };
    CHECK((after(algorithms::qk_norm(), "k_norm").at(1).square().mean(-1) - 1).abs().max().item() <
          1e-4);
    const Tensors activated = after(algorithms::squared_relu(), ".act");
    CHECK(relative_error(activated.at(1), activated[0].relu().square()) == 0);
    const Tensors projected =
        after(algorithms::zeroed_projections(), name[0] == 'g' ? "mlp.c_proj" : "o_proj");
    CHECK((projected[0].abs().max().item() > 0 && projected.at(1).abs().max().item() == 0));
    CHECK(relative_error(after(algorithms::logit_cap({0.5}), "?")[0],
                         tanh(after(algorithms::logit_cap({1e4}), "?")[0] * 2) / 2) < 1e-5);
  }
}

TEST_CASE("the speed monitor counts a decoder's tokens and FLOPs") {
  const auto model =
      nn::gpt2({.vocab_size = 50, .n_positions = 9, .n_embd = 8, .n_layer = 2, .n_head = 2});
  const Batch batch{label_pattern({4, 9}, 0, 50), label_pattern({4, 9}, 1, 50)};
  const double flops = 36 * (6 * (2 * 12 * 8 * 8 + 50 * 8) + 12 * 2 * 8 * 9);
  CHECK(model->flops_per_batch(batch) == flops);
  const auto log = in_memory_logger();
  TrainerOptions options = tiny_run("3ba");
  options.model = model;
  options.optimizer = nullptr;
  options.train_dataloader =
      data::loader(data::tensors(batch.inputs, batch.targets), {.batch_size = 4});
  options.eval_dataloader = nullptr;
  options.callbacks = {callbacks::speed_monitor({.window_size = 2})};
  options.loggers = {log};
  Trainer(options).fit();
  const auto last = [&](const char* key) {
    const std::string whole = std::string("throughput/").append(key);
    return log->get_timeseries(whole).at(whole).back();
  };
  CHECK(last("flops_per_sec") / last("tokens_per_sec") == doctest::Approx(flops / 36));
  CHECK((last("device/mfu") > 0 && last("device/mfu") < 1));
}

}  // namespace stretto::testing
