#include <tuple>

#include "stretto/algorithms/blurpool.h"
#include "stretto/algorithms/ghost_batchnorm.h"
#include "stretto/algorithms/stochastic_depth.h"
#include "stretto/algorithms/weight_standardization.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/surgery.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

using Seen = std::span<const Tensor>;
using Replaceable = std::span<Tensor>;

struct Moments {
  Tensor first;
  Tensor second;

  auto tensors() { return std::tie(first, second); }
};

/// One input and two outputs.
struct Squarer : nn::Module {
  using Module::forward;
  Moments forward(const Tensor& x) const { return {x * weight, square(x)}; }
  Tensor weight = add_parameter("weight", ones({}));
};

/// Tensors among other arguments, and one argument that it writes to.
struct Accumulator : nn::Module {
  using Module::forward;
  virtual std::pair<Tensor, int> forward(const Tensor& x, double scale,
                                         const std::vector<Tensor>& terms,
                                         std::vector<Tensor>& history) {
    history.push_back(x);
    return {x * scale + terms.at(0) + terms.at(1), 7};
  }
};

struct Silenced : Accumulator {
  using Module::forward;
  std::pair<Tensor, int> forward(const Tensor& x, double /*scale*/,
                                 const std::vector<Tensor>& /*terms*/,
                                 std::vector<Tensor>& /*history*/) override {
    return {zeros_like(x), 0};
  }
};

struct ParentOfAll : nn::Module {
  nn::ChildOf<Squarer> squarer = add_module("squarer", std::make_shared<Squarer>());
  nn::ChildOf<Accumulator> accumulator = add_module("accumulator", std::make_shared<Accumulator>());
  nn::ChildOf<nn::Conv2d> conv = add_module(
      "conv", nn::conv2d({.in_channels = 16, .out_channels = 2, .kernel_size = 1, .stride = 2}));
};

Tensor single(float value) { return tensor({value}); }

/// Hooks one module at a time, so that its neighbours are still fused, and checks that the hook is
/// called and changes nothing.
void check_each_module_is_seen(nn::Model& model, const Batch& batch) {
  const auto run = [&] {
    seed_all(1);
    return model(batch).main;
  };
  const Tensor expected = run();
  for (const auto& entry : model.named_modules()) {
    INFO(entry.first);
    int calls = 0;
    const nn::HookHandle hook = entry.second->register_forward_hook(
        [&](nn::Module& module, Seen inputs, Replaceable outputs) {
          CHECK((&module == entry.second.get() && inputs[0].defined() && outputs.size() == 1));
          ++calls;
        });
    CHECK(relative_error(run(), expected) < 1e-10);
    CHECK(calls > 0);
    hook.remove();
  }
}

}  // namespace

TEST_CASE("a typed child is called with its own arguments and results") {
  const ParentOfAll parent;
  const auto [first, second] = parent.squarer(single(3));
  CHECK((first.item() == 3 && second.item() == 9));
  std::vector<Tensor> history;
  const std::vector<Tensor> terms{single(10), single(100)};
  const auto [sum, code] = parent.accumulator(single(1), 2, terms, history);
  CHECK((sum.item() == 112 && code == 7 && history.size() == 1));
  CHECK(parent.conv->out_channels() == 2);

  const nn::Child untyped = parent.children()[0].second;
  CHECK_FAILS(untyped(single(3)), "Squarer", "ChildOf");
  CHECK_FAILS(nn::ChildOf<nn::Linear>(untyped), "Linear", "Squarer");
}

TEST_CASE("a typed child follows surgery") {
  const ParentOfAll parent;
  std::vector<Tensor> history;
  const auto accumulate = [&] {
    return parent.accumulator(single(1), 2, std::vector{single(1), single(1)}, history).first;
  };
  nn::replace_modules<Accumulator>(parent,
                                   [](Accumulator&) { return std::make_shared<Silenced>(); });
  CHECK(accumulate().item() == 0);
  parent.accumulator.replace(nn::relu());
  CHECK_FAILS(accumulate(), "Accumulator", "ReLU", "surgery");

  const Tensor images = float_pattern({1, 16, 6, 6}, 0);
  const Tensor expected = parent.conv(blur2d(images));
  algorithms::apply_blurpool(parent);
  CHECK(relative_error(parent.conv(images), expected) == 0);
  CHECK_FAILS(parent.conv->out_channels(), "BlurConv2d");
}

TEST_CASE("hooks see and replace the tensors among any arguments and results") {
  const ParentOfAll parent;
  parent.accumulator->register_forward_pre_hook([](nn::Module&, Replaceable inputs) {
    REQUIRE(inputs.size() == 3);
    inputs[0] = inputs[0] + 1;
    inputs[2] = single(0);
  });
  parent.accumulator->register_forward_hook([](nn::Module&, Seen inputs, Replaceable outputs) {
    REQUIRE(outputs.size() == 1);
    outputs[0] = outputs[0] * inputs[0];
  });
  const Tensor x = single(1);
  std::vector<Tensor> terms{single(10), single(100)};
  std::vector<Tensor> history;
  CHECK(parent.accumulator(x, 3, terms, history).first.item() == (2 * 3 + 10) * 2);
  CHECK((x.item() == 1 && terms[1].item() == 100));  // The caller's own are as they were.
  REQUIRE(history.size() == 1);
  CHECK(history[0].item() == 2);

  parent.squarer->register_forward_hook(
      [](nn::Module&, Seen, Replaceable outputs) { outputs[1] = outputs[0] * 5; });
  parent.squarer(single(3)).second.backward();
  CHECK(parent.squarer->weight.grad().item() == 15);
}

TEST_CASE("hooks run in order until they are removed") {
  nn::ModulePtr layer = nn::relu();
  const auto adding = [](double term) {
    return [term](nn::Module&, Seen, Replaceable outputs) { outputs[0] = outputs[0] * 10 + term; };
  };
  const nn::HookHandle first = layer->register_forward_hook(adding(1));
  const nn::HookHandle second = layer->register_forward_hook(adding(2));
  nn::HookHandle once;
  once = layer->register_forward_pre_hook([&](nn::Module&, Replaceable inputs) {
    inputs[0] = -inputs[0];
    once.remove();
  });
  CHECK((*layer)(single(-3)).item() == 312);
  CHECK((*layer)(single(-3)).item() == 12);
  first.remove();
  first.remove();
  CHECK((*layer)(single(3)).item() == 32);
  second.remove();
  CHECK_FALSE(layer->has_hooks());
  CHECK_REFUSED(layer->register_forward_hook(nullptr), "empty");
  layer.reset();
  second.remove();
}

TEST_CASE("a hook stays through surgery, and is still called once") {
  const auto conv =
      nn::conv2d({.in_channels = 16, .out_channels = 2, .kernel_size = 1, .stride = 2});
  const auto network = nn::sequential({conv});
  int calls = 0;
  const nn::HookHandle hook =
      conv->register_forward_pre_hook([&](nn::Module&, Replaceable) { ++calls; });
  const Tensor images = float_pattern({1, 16, 6, 6}, 0);
  algorithms::apply_weight_standardization(*network);  // It replaces the layer,
  algorithms::apply_blurpool(*network);                // and this wraps it.
  (*network)(images);
  CHECK(calls == 1);
  hook.remove();
  (*network)(images);
  CHECK(calls == 1);
}

TEST_CASE("fusion hides no call from a hook, in a ResNet or in BERT") {
  const nn::ModelPtr resnet = nn::resnet_cifar({.depth = 8});
  resnet->to(DType::float64);
  const Batch images{.inputs = pattern({4, 3, 4, 4}, 0)};
  check_each_module_is_seen(*resnet, images);
  algorithms::apply_ghost_batchnorm(*resnet, {.ghost_batch_size = 2});
  algorithms::apply_stochastic_depth(
      *resnet, {.stochastic_method = algorithms::StochasticMethod::sample, .drop_rate = 0.5});
  check_each_module_is_seen(*resnet, images);

  const nn::BertOptions sizes{.vocab_size = 20,
                              .hidden_size = 8,
                              .num_hidden_layers = 2,
                              .num_attention_heads = 2,
                              .intermediate_size = 12,
                              .max_position_embeddings = 8};
  for (const auto& bert : {nn::bert_classification(sizes), nn::bert_mlm(sizes)}) {
    bert->to(DType::float64);
    check_each_module_is_seen(*bert, {.inputs = label_pattern({2, 5}, 0, 20)});
  }
}

TEST_CASE("a hook in the middle of a fused run gets, and can replace, the layer's own output") {
  const auto conv = nn::conv2d({.in_channels = 3, .out_channels = 4, .kernel_size = 3});
  const auto norm = nn::batch_norm({.num_features = 4});
  const auto network = nn::sequential({conv, norm, nn::relu()});
  const Tensor images = float_pattern({2, 3, 6, 6}, 0);
  const Tensor normalized = norm->forward(conv->forward(images));
  norm->register_forward_hook([&](nn::Module&, Seen, Replaceable outputs) {
    CHECK(relative_error(outputs[0], normalized) < 1e-6);
    outputs[0] = -outputs[0];
  });
  CHECK(relative_error((*network)(images), relu(-normalized)) < 1e-6);
}

}  // namespace stretto::testing
