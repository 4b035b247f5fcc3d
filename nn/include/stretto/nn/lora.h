#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// Low-rank adaptation (arXiv:2106.09685) freezes a model, and trains the product of two thin
// matrices that is added to each linear layer's weight. The names are PEFT's.
namespace stretto::nn {

struct LoraOptions {
  int64_t r = 8;
  double lora_alpha = 16;
  double lora_dropout = 0;
  bool use_rslora = false;
  /// How the names of the layers end. By default they are all linear layers but the model's head.
  std::vector<std::string> target_modules{};

  std::vector<Option> describe();
};

/// Freezes all of `model` but a classifier's head, and gives each target the parameters
/// "lora_A.weight" and "lora_B.weight". It computes the same as before. Returns the targets' names.
std::vector<std::string> apply_lora(const Module& model, const LoraOptions& options = {});
/// The parameters that it has added.
Named<Tensor> lora_parameters(const Module& model);
/// Adds each product to its weight, in float32, and puts the plain layers back.
void merge_lora(const Module& model);

/// Stores the frozen weights of linear layers, and a decoder's frozen embeddings, in fewer `bits`.
/// With 16 that is done only where it changes no value, as for weights from a 16-bit file. With 8,
/// the linear layers but a decoder's head are rounded to 255 levels in each row, and gain the
/// buffer "weight_scales". The arithmetic stays as it is.
void narrow_frozen_weights(const Module& model, int bits = 16);

}  // namespace stretto::nn

#pragma GCC visibility pop
