#pragma once

#include <functional>
#include <map>
#include <string>

#include "autograd/evaluation.h"
#include "stretto/nn/convolutions.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/recurrent.h"
#include "stretto/nn/transformer_layers.h"
#include "testing/golden.h"

// The layers of tests/oracles/make_layers.py.
namespace stretto::testing {

struct LayerCase {
  nn::ModulePtr module;
  std::function<Tensor(Args)> run;

  /// The output, and the gradients of the inputs and of the parameters.
  Tensors results(const json& shapes, DType dtype, Device device = {}) const {
    module->to(DType::float64);
    fill_with_patterns(*module);
    module->to(dtype);
    module->to(device);
    Tensors wanted;
    for (const json& shape : shapes)
      wanted.push_back(pattern(shape.get<Integers>(), 100 + std::ssize(wanted))
                           .to(dtype)
                           .to(device)
                           .set_requires_grad());
    const Tensor output = run(wanted);
    for (const Tensor& parameter : module->parameters()) wanted.push_back(parameter);
    Tensors all = grad(output, wanted, {.gradient = pattern(output.shape(), 500).to(device)});
    all.insert(all.begin(), output);
    return all;
  }
};

inline std::map<std::string, LayerCase> layer_cases() {
  const auto with = [](const auto& module, const auto& call) {
    return LayerCase{module, [module, call](Args x) { return call(*module, x); }};
  };
  const auto plain = [&](const nn::ModulePtr& module) {
    return with(module, [](nn::Module& m, Args x) { return m(x[0]); });
  };
  static constexpr auto all_parts = [](const nn::LSTMOutput& y) {
    return concatenate({y.output.flatten(), y.h.flatten(), y.c.flatten()});
  };
  static constexpr auto padding_mask = [](int64_t batch, int64_t length, const Tensor& like) {
    return (arange(length) >= length - arange(batch).unsqueeze(1)).to(like.device());
  };
  std::map<std::string, LayerCase> cases;
  cases["conv1d"] = plain(nn::conv1d({4, 6, 3, 2, 1, 1, 2}));
  cases["conv3d"] = plain(nn::conv3d({.in_channels = 2,
                                      .out_channels = 3,
                                      .kernel_size = {2, 3, 1},
                                      .padding = 1,
                                      .bias = false}));
  cases["conv_transpose1d"] = plain(nn::conv_transpose1d({4, 6, 3, 2, 1, 1, 2}));
  cases["conv_transpose2d"] = plain(nn::conv_transpose2d({3, 2, 4, 2, 1}));
  cases["conv_transpose3d"] = plain(nn::conv_transpose3d({2, 3, 2, 2}));
  cases["small_layers"] = plain(
      nn::sequential({nn::instance_norm({.num_features = 4, .affine = true}), nn::pixel_shuffle(2),
                      nn::rms_norm({6, 1e-4}), nn::glu(), nn::identity(), nn::elu(0.5)}));
  cases["lstm"] =
      with(nn::lstm({3, 4}), [](nn::LSTM& m, Args x) { return all_parts(nn::call(m, x[0])); });
  cases["stacked_lstm"] = with(nn::lstm({.input_size = 3,
                                         .hidden_size = 4,
                                         .num_layers = 2,
                                         .batch_first = true,
                                         .bidirectional = true}),
                               [](nn::LSTM& m, Args x) {
                                 return all_parts(m.forward(x[0], {x[1], x[2], tensor({2, 5, 4})}));
                               });
  cases["stacked_gru"] =
      with(nn::gru({.input_size = 3, .hidden_size = 4, .num_layers = 2, .bidirectional = true}),
           [](nn::GRU& m, Args x) {
             const auto [output, h] = m.forward(x[0], {.h = x[1], .lengths = tensor({1, 4})});
             return concatenate({output.flatten(), h.flatten()});
           });
  cases["lstm_cell"] = with(nn::lstm_cell({3, 4, false}), [](nn::LSTMCell& m, Args x) {
    const auto [h, c] = nn::call(m, x[0]);
    const auto [next_h, next_c] = nn::call(m, x[0], h, c);
    return concatenate({next_h, next_c}).flatten();
  });
  cases["gru_cell"] = with(nn::gru_cell({3, 4}), [](nn::GRUCell& m, Args x) {
    return nn::call(m, x[0], nn::call(m, x[0]));
  });
  cases["attention"] =
      with(nn::multihead_attention({16, 2}), [](nn::MultiheadAttention& m, Args x) {
        const nn::AttentionMasks masks{x[2], padding_mask(2, 4, x[0])};
        return concatenate(
            {m.forward(x[0], x[1], x[1], masks).flatten(), m.weights(x[0], x[1], masks).flatten()});
      });
  cases["cross_attention"] = with(
      nn::multihead_attention({6, 3, 0, false, 4, 5, true}), [](nn::MultiheadAttention& m, Args x) {
        return m.forward(x[0], x[1], x[2],
                         {.attn_mask = ones({3, 4}, {DType::boolean, x[0].device()}).triu(1)});
      });
  cases["wide_attention"] =
      with(nn::multihead_attention({260, 1}), [](nn::MultiheadAttention& m, Args x) {
        return m.forward(x[0], x[0], x[0], {.is_causal = true});
      });
  cases["encoder"] =
      with(nn::transformer_encoder({16, 2, 12, 0}, 2), [](nn::TransformerEncoder& m, Args x) {
        return m.forward(x[0], {.key_padding_mask = padding_mask(2, 4, x[0])});
      });
  cases["decoder"] =
      with(nn::transformer_decoder({16, 2, 12, 0, nn::Activation::gelu, 1e-3, true, true, false}, 2,
                                   nn::layer_norm({16})),
           [](nn::TransformerDecoder& m, Args x) {
             return m.forward(x[0], x[1], {.is_causal = true},
                              {.key_padding_mask = padding_mask(2, 4, x[0])});
           });
  return cases;
}

}  // namespace stretto::testing
