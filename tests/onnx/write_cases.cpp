// Exports every operation's cases, every bundled architecture and every example's model into a
// folder, each with our own results at several sizes. check.py runs them in ONNX Runtime.

#include <iostream>
#include <numbers>

#include "core/check.h"
#include "core/files.h"
#include "stretto/kernels/op_case.h"
#include "stretto/nn/multihead_attention.h"
#include "stretto/stretto.h"
#include "tasks/models.h"
#include "tasks/options.h"

// Within a namespace, a `main` is an ordinary function.
#pragma GCC diagnostic ignored "-Wreturn-type"
#pragma GCC diagnostic ignored "-Wunused-function"
namespace {
// NOLINTBEGIN(bugprone-suspicious-include)
namespace actor_critic {
#include "apps/examples/actor_critic.cpp"
}
namespace custom_model {
#include "apps/examples/custom_model.cpp"
}
namespace dcgan {
#include "apps/examples/dcgan.cpp"
}
namespace gan {
#include "apps/examples/gan.cpp"
}
namespace lstm_example {
#include "apps/examples/lstm.cpp"
}
namespace sensor {
#include "apps/examples/sensor_classifier.cpp"
}
namespace spirals {
#include "apps/examples/spirals.cpp"
}
namespace two_towers {
#include "apps/examples/two_towers.cpp"
}
namespace vae {
#include "apps/examples/vae.cpp"
}
// NOLINTEND(bugprone-suspicious-include)
}  // namespace

namespace stretto::testing {
namespace {

namespace fs = std::filesystem;
using Function = std::function<Tensors(const Tensors&)>;
using Axes = std::vector<std::map<int, std::string>>;

class Cases {
 public:
  explicit Cases(fs::path root) : root_(std::move(root)) {}

  /// `write` exports to the path that it is given. A refusal is written down for check.py to judge.
  void add(const std::string& name, const std::function<void(const fs::path&)>& write,
           const Function& function, const std::vector<Tensors>& runs) {
    const fs::path folder = root_ / fmt::format("{:04}", count_++);
    write_file(folder / "name", name);
    try {
      write(folder / "model.onnx");
    } catch (const Error& error) {
      return write_file(folder / "refusal", error.what());
    }
    const NoGrad no_grad;
    for (size_t run = 0; run < runs.size(); ++run) {
      StateDict tensors;
      const Tensors outputs = function(runs[run]);
      for (size_t i = 0; i < runs[run].size(); ++i)
        tensors[fmt::format("input {}", i)] = runs[run][i];
      for (size_t i = 0; i < outputs.size(); ++i) tensors[fmt::format("output {}", i)] = outputs[i];
      for (auto& [key, value] : tensors)
        value = size_of(value.dtype()) == 2 ? value.to(DType::float32) : value;
      save_safetensors(folder / fmt::format("run{}.safetensors", run), tensors);
    }
  }

  /// The first run's inputs are the examples.
  void add(const std::string& name, const Function& function, const std::vector<Tensors>& runs,
           const OnnxOptions& options = {}) {
    add(
        name, [&](const fs::path& path) { export_onnx(function, runs[0], path, options); },
        function, runs);
  }

  void add(const std::string& name, const nn::ModulePtr& module, const std::vector<Tensor>& inputs,
           const OnnxOptions& options = {}) {
    unsettle(*module);
    std::vector<Tensors> runs;
    runs.reserve(inputs.size());
    for (const Tensor& input : inputs) runs.push_back({input});
    add(name, [&](const Tensors& x) { return Tensors{(*module)(x[0])}; }, runs, options);
  }

  /// First values of 0 and 1 would hide a lost bias, statistic or adapter.
  static void unsettle(nn::Module& module) {
    module.eval();
    const NoGrad no_grad;
    for (const auto& [name, value] : module.state_dict()) {
      if (is_floating(value.dtype()) &&
          (value.dim() == 1 || name.find("lora_B") != std::string::npos))
        value += 0.1 * rand(value.shape()) - 0.05;
    }
  }

 private:
  fs::path root_;
  int count_ = 0;
};

void add_operations(Cases& cases) {
  for (const kernels::OpCase& op : kernels::builtin_cases()) {
    if (op.reads_values) continue;
    Tensors inputs = op.make_inputs();
    for (Tensor& input : inputs)
      input = is_floating(input.dtype()) ? input.to(DType::float32) : input;
    cases.add("operation " + op.name(), [&](const Tensors& x) { return Tensors{op.run(x)}; },
              {inputs}, {.dynamic_axes = Axes(inputs.size())});
  }
}

/// Token ids and their mask, in which later rows are shorter.
Batch texts(int64_t rows, int64_t length, bool has_types) {
  const Tensor mask = arange(length) < maximum(length - 2 * arange(rows), 1).unsqueeze(1);
  Batch batch{.inputs = where(mask, randint(45, {rows, length}) + 5, 0),
              .extras = {{"attention_mask", mask.to(DType::int64)}}};
  if (has_types) batch.extras["token_type_ids"] = randint(2, {rows, length});
  return batch;
}

struct Variant {
  std::string model;
  tasks::OptionValues options{};
  std::map<std::string, tasks::OptionValues> algorithms{};
};

void add_variant(Cases& cases, const Variant& variant) {
  const recipes::Registry registry = recipes::builtin_registry();
  const tasks::Component component =
      registry.models.find(variant.model).value_or(tasks::Component());
  const tasks::OptionValues small{{"vocab_size", {"50"}},
                                  {"hidden_size", {"32"}},
                                  {"intermediate_size", {"48"}},
                                  {"num_hidden_layers", {"2"}},
                                  {"num_attention_heads", {"4"}},
                                  {"num_key_value_heads", {"2"}},
                                  {"n_embd", {"32"}},
                                  {"n_layer", {"2"}},
                                  {"n_head", {"4"}},
                                  {"initializer_range", {"0.2"}},
                                  {"image_size", {"32"}},
                                  {"patch_size", {"8"}},
                                  {"local_attention", {"8"}},
                                  {"sliding_window", {"11"}}};
  tasks::set_values(component.options, small);
  tasks::set_values(component.options, variant.options);
  std::string name = "architecture " + variant.model;
  for (const auto& [key, values] : variant.options) name += " " + values.at(0);
  PredictorOptions options{.model = tasks::make_model(component, std::nullopt, {}),
                           .device = Device::cpu()};
  for (const auto& [method, values] : variant.algorithms) {
    const tasks::Component algorithm =
        registry.algorithms.find(method).value_or(tasks::Component());
    tasks::set_values(algorithm.options, values);
    options.algorithms.push_back(tasks::make<AlgorithmPtr>(algorithm));
    name += " " + method;
  }
  const Predictor predictor(options);
  Cases::unsettle(*options.model);

  const bool is_bert = variant.model.starts_with("bert");
  std::vector<Batch> batches;
  for (const auto& [rows, length] : {std::pair(1, 5), std::pair(3, 23)}) {
    batches.push_back(
        is_bert || component.info.is_language_model
            ? texts(rows, length, is_bert && !variant.options.contains("model_type"))
            : Batch{randn({rows, variant.model == "mnist_classifier" ? 1 : 3, 32, 32})});
  }
  std::vector<Tensors> runs;
  for (const Batch& batch : batches) {
    Tensors& inputs = runs.emplace_back(Tensors{batch.inputs});
    for (const auto& [key, extra] : batch.extras) inputs.push_back(extra);
  }
  const auto predict = [&](const Tensors& inputs) {
    return Tensors{predictor(batches[inputs[0].size(0) == 1 ? 0 : 1])};
  };
  cases.add(
      name, [&](const fs::path& path) { predictor.export_onnx(path, batches[0]); }, predict, runs);
}

void add_architectures(Cases& cases) {
  for (const std::string& name : recipes::builtin_registry().models.names())
    add_variant(cases, {name});
  for (const char* head : {"bert_mlm", "bert_classification", "bert_tagging", "bert_embedding"}) {
    for (const char* family : {"roberta", "distilbert", "modernbert"})
      add_variant(cases, {head, {{"model_type", {family}}}});
  }
  const tasks::OptionValues resnet{{"model_name", {"resnet_20"}}};
  for (const Variant& variant : std::vector<Variant>{
           {"efficientnet", {{"model_name", {"mobilenetv3_small_100"}}}},
           {"vit", {{"family", {"dinov2"}}, {"image_size", {"48"}}, {"layerscale_value", {"0.5"}}}},
           {"vit", {{"family", {"timm"}}}},
           {"resnet",
            {{"model_name", {"resnet18"}}},
            {{"blurpool", {}}, {"test_time_augmentation", {}}}},
           {"resnet_cifar",
            resnet,
            {{"squeeze_excite", {{"min_channels", {"16"}}}}, {"ghost_batchnorm", {}}}},
           {"resnet_cifar",
            resnet,
            {{"factorize", {{"min_channels", {"32"}}}}, {"weight_standardization", {}}}},
           {"resnet", {}, {{"stochastic_depth", {}}}},
           {"bert_mlm",
            {},
            {{"alibi", {{"max_sequence_length", {"64"}}}}, {"gated_linear_units", {}}}},
           {"bert_classification", {}, {{"lora", {}}}},
           {"gpt2", {}, {{"lora", {}}}},
           {"gpt2", {}, {{"qk_norm", {}}, {"squared_relu", {}}, {"logit_cap", {}}}},
           {"llama", {}, {{"lora", {{"frozen_bits", {"8"}}}}}}})
    add_variant(cases, variant);
}

void add_examples(Cases& cases) {
  const auto rows = [](Shape sample) {
    sample.insert(0, 1);
    const Tensor one = randn(sample);
    sample[0] = 5;
    return std::vector{one, randn(sample)};
  };
  cases.add("example actor_critic", actor_critic::mlp(3), rows({1}));
  cases.add("example custom_model", std::make_shared<custom_model::Brightness>(),
            rows({3, 32, 32}));
  cases.add("example dcgan generator", dcgan::make_generator(), rows({dcgan::latent, 1, 1}));
  cases.add("example dcgan discriminator", dcgan::make_discriminator(), rows({1, 16, 16}));
  cases.add("example gan", std::make_shared<gan::Gan>(), rows({gan::latent}));
  cases.add("example spirals", spirals::mlp({}), rows({2}), {.external_data = true});
  cases.add("example sensor_classifier", sensor::make_classifier(),
            {randn({1, 3, 64}), randn({5, 3, 37})},
            {.dynamic_axes = Axes{{{0, "batch"}, {2, "length"}}}});
  const Axes sequences{{{0, "batch"}, {1, "length"}}};
  cases.add("example two_towers", std::make_shared<two_towers::Tower>(),
            {randint(200, {1, 3}), randint(200, {4, 7})}, {.dynamic_axes = sequences});

  const lstm_example::Reader reader;
  cases.add("example lstm", [&](const Tensors& x) { return Tensors{reader.forward(x[0], x[1])}; },
            {{randint(10, {1, 4}), tensor({4})}, {randint(10, {4, 12}), tensor({12, 3, 0, 7})}},
            {.dynamic_axes = Axes{sequences[0], {{0, "batch"}}}});

  // Its main output is drawn at random, so only the other two can be compared.
  const Predictor autoencoder({.model = std::make_shared<vae::Vae>(), .device = Device::cpu()});
  const std::vector<Tensor> points = rows({vae::features});
  cases.add(
      "example vae", [&](const fs::path& path) { autoencoder.export_onnx(path, {points[0]}); },
      [&](const Tensors& x) {
        const nn::Outputs outputs = autoencoder.named_outputs({x[0]});
        return Tensors{zeros({0}), outputs.at("log_variance"), outputs.at("mean")};
      },
      {{points[0]}, {points[1]}});
}

void add_dynamic_functions(Cases& cases) {
  const OnnxOptions sequences{.dynamic_axes = Axes{{{0, "batch"}, {1, "length"}}}};
  const std::vector<Tensors> runs{{randn({2, 6, 8})}, {randn({1, 11, 8})}, {randn({5, 34, 8})}};
  const auto add = [&](const std::string& name,
                       const std::function<Tensor(const Tensor&)>& function) {
    cases.add(
        "dynamic " + name, [&](const Tensors& x) { return Tensors{function(x[0])}; }, runs,
        sequences);
  };
  add("slices", [](const Tensor& x) { return x.slice(1, 1, -1, 3).flatten(0, 1) / x.size(1); });
  add("halves", [](const Tensor& x) { return x.chunk(2, 1).at(1).flip(1).cumsum(1); });
  add("outer", [](const Tensor& x) { return matmul(x, x.transpose(1, 2)).tril().flatten(); });
  add("sorting",
      [](const Tensor& x) { return topk(x, 3, 1).values + x.select(1, -1).unsqueeze(1); });
  add("padding", [](const Tensor& x) { return pad(x, {0, 0, 2, 1}, {.mode = PadMode::reflect}); });
  const auto gru = nn::gru({.input_size = 8,
                            .hidden_size = 5,
                            .num_layers = 2,
                            .batch_first = true,
                            .bidirectional = true});
  add("gru",
      [&](const Tensor& x) { return gru->forward(x, {.lengths = arange(x.size(0)) + 2}).output; });
  const nn::ModulePtr layer = nn::transformer_encoder_layer(
      {.d_model = 8, .nhead = 2, .dim_feedforward = 16, .batch_first = true});
  layer->eval();
  add("transformer", [&](const Tensor& x) { return (*layer)(x); });

  const OnnxOptions images{.dynamic_axes = Axes{{{0, "batch"}, {2, "height"}, {3, "width"}}}};
  cases.add("dynamic pooling", nn::mnist_classifier(),
            {randn({1, 1, 28, 28}), randn({2, 1, 13, 37})}, images);
  const nn::ModulePtr unet = nn::unet({.encoder = {.depth = 18, .num_classes = 3}});
  cases.add("dynamic images", unet, {randn({1, 3, 64, 64}), randn({2, 3, 45, 70})}, images);
}

}  // namespace
}  // namespace stretto::testing

int main(int count, char** arguments) try {
  stretto::require(count == 2, "usage: stretto_onnx_cases FOLDER");
  stretto::seed_all(1);
  stretto::testing::Cases cases(arguments[1]);
  stretto::testing::add_operations(cases);
  stretto::testing::add_architectures(cases);
  stretto::testing::add_examples(cases);
  stretto::testing::add_dynamic_functions(cases);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
