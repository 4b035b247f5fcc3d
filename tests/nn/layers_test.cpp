#include <cmath>

#include "stretto/core/random.h"
#include "stretto/nn/initializers.h"
#include "testing/layer_cases.h"

namespace stretto::testing {

TEST_CASE("layers have PyTorch's parameters, outputs and gradients") {
  const json golden = read_golden("layers");
  for (const auto& entry : layer_cases()) {
    INFO(entry.first);
    const LayerCase& layer = entry.second;
    const json& expected = golden.at(entry.first);
    Strings names;
    for (const auto& [name, parameter] : layer.module->named_parameters()) names.push_back(name);
    CHECK(names == expected["names"].get<Strings>());
    const Tensors results = layer.results(expected["shapes"], DType::float64);
    REQUIRE(results.size() == expected["results"].size());
    for (size_t i = 0; i < results.size(); ++i)
      CHECK(fingerprint_error(results[i], expected["results"][i]) <= 1e-9);
    check_agreement(layer.results(expected["shapes"], DType::float32), results, 1e-5);
    const Autocast autocast(DType::bfloat16);
    CHECK(relative_error(layer.results(expected["shapes"], DType::float32)[0], results[0]) < 0.03);
  }
}

TEST_CASE("what lies past a sequence's length reaches nothing") {
  const auto lstm = nn::lstm({.input_size = 2, .hidden_size = 3, .bidirectional = true});
  const Tensor x = float_pattern({4, 1, 2}, 0);
  x[3] = NAN;
  const nn::LSTMOutput padded = lstm->forward(x, {.lengths = tensor({3})});
  CHECK(relative_error(padded.h, nn::call(*lstm, x.slice(0, 0, 3)).h) < 1e-6);
  padded.output.sum().backward();
  for (const Tensor& parameter : lstm->parameters())
    CHECK(parameter.grad().isfinite().all().item<bool>());
  CHECK_FAILS(lstm->forward(x, {.lengths = tensor({5})}), "lstm", "5", "4 steps");
  CHECK_FAILS(lstm->forward(x, {.h = zeros({1, 1, 3})}), "lstm", "[2, 1, 3]");
  CHECK_FAILS(nn::call(*lstm, ones({4, 2})), "lstm", "[4, 2]");
}

TEST_CASE("a query that sees no key gives no NaN") {
  const auto attention = nn::multihead_attention({4, 2});
  const Tensor x = float_pattern({2, 1, 4}, 0).set_requires_grad();
  const nn::AttentionMasks masks{.key_padding_mask = tensor({{true, true}})};
  const Tensor total =
      attention->forward(x, x, x, masks).sum() + attention->weights(x, x, masks).sum();
  CHECK(total.item() == 0);
  CHECK(grad(total, {x})[0].abs().sum().item() == 0);
  CHECK_FAILS(attention->forward(x, x, x, {.attn_mask = ones({3, 3})}), "attn_mask", "[2, 2]",
              "[3, 3]");
}

TEST_CASE("lists and dictionaries name their modules as PyTorch's do") {
  const auto list = nn::module_list({nn::relu(), nn::linear({1, 2})});
  const auto all = nn::module_dict({{"blocks", list}});
  CHECK(all->state_dict().contains("blocks.1.weight"));
  CHECK(nn::ChildOf<nn::Linear>((*list)[-1])->weight().size(0) == 2);
  CHECK((all->contains("blocks") && (*all)["blocks"].get() == list));
  CHECK_FAILS((*list)[2], "ModuleList", "2");
  CHECK_FAILS((*all)["block"], "ModuleDict", "block");
}

TEST_CASE("a truncated normal stays within its bounds, with the right deviation") {
  seed_all(3);
  const Tensor x = empty({200, 100});
  nn::trunc_normal_(x);
  CHECK(x.abs().max().item() <= 2);
  CHECK(std::abs(x.std().item() - 0.8796) < 0.015);
  CHECK_FAILS(nn::trunc_normal_(x, 100), "trunc_normal_", "almost none");
}

TEST_CASE("an empty batch passes through fused layers") {
  const auto layers = nn::sequential({nn::conv2d({2, 3, 3}), nn::batch_norm({3}), nn::relu()});
  CHECK((*layers)(zeros({0, 2, 5, 5})).shape() == Shape{0, 3, 3, 3});
}

}  // namespace stretto::testing
