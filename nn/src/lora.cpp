#include "stretto/nn/lora.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "frozen_linear.h"
#include "nn/frozen_weights.h"
#include "stretto/nn/decoders.h"
#include "stretto/nn/surgery.h"

namespace stretto::nn {
namespace {

bool is_decoder_head(const std::string& name) { return ends_in_part(name, "lm_head"); }

bool is_adapter(const std::string& name) {
  return ends_in_part(name, "lora_A.weight") || ends_in_part(name, "lora_B.weight");
}

Named<std::shared_ptr<FrozenLinear>> frozen_layers_of(const Module& model) {
  Named<std::shared_ptr<FrozenLinear>> layers;
  for (const auto& [name, module] : model.named_modules()) {
    if (auto layer = std::dynamic_pointer_cast<FrozenLinear>(module))
      layers.emplace_back(name, layer);
  }
  return layers;
}

void stand_in_for(const Module& model, const std::set<ModulePtr>& layers) {
  replace_modules(model, [&](const ModulePtr& module) {
    return layers.contains(module) && FrozenLinear::takes(*module)
               ? std::make_shared<FrozenLinear>(module)
               : nullptr;
  });
}

Named<ModulePtr> lora_targets(const Module& model, const std::vector<std::string>& ends,
                              const std::optional<std::string>& head) {
  Named<ModulePtr> layers = model.named_modules();
  std::erase_if(layers, [](const auto& entry) {
    const Module& layer = *entry.second;
    return !FrozenLinear::takes(layer) && typeid(layer) != typeid(FrozenLinear);
  });
  require<UsageError>(!layers.empty(), "lora: the model has no linear layer");
  for (const std::string& end : ends) {
    require<UsageError>(
        std::ranges::any_of(layers,
                            [&](const auto& entry) { return ends_in_part(entry.first, end); }),
        "lora: no linear layer's name ends in {}; one is named {}", in_quotes(end),
        layers[0].first);
  }
  std::erase_if(layers, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (ends.empty()) return is_decoder_head(name) || (head && (name + '.').starts_with(*head));
    return std::ranges::none_of(ends,
                                [&](const std::string& end) { return ends_in_part(name, end); });
  });
  require<UsageError>(!layers.empty(), "lora: the model has no linear layer but its head");
  return layers;
}

}  // namespace

std::vector<Option> LoraOptions::describe() {
  return {{"r", r, "The rank", {Range::between(1, 4096)}},
          {"lora_alpha", lora_alpha, "The product is scaled by this over r", {Range::above(0)}},
          {"lora_dropout", lora_dropout, "Dropout of the adapter's input", {Range::below_one()}},
          {"use_rslora", use_rslora, "Divide by the root of r instead"},
          {"target_modules", target_modules,
           "How the layers' names end; by default all linear layers but the head"}};
}

std::vector<std::string> apply_lora(const Module& model, const LoraOptions& options) {
  checked("lora", options);
  require<UsageError>(lora_parameters(model).empty(),
                      "lora: the model has adapters already; merge those first");
  const auto* whole = dynamic_cast<const Model*>(&model);
  const std::optional<std::string> head = whole != nullptr ? whole->head() : std::nullopt;
  std::vector<std::string> names;
  std::set<ModulePtr> targets;
  for (const auto& [name, layer] : lora_targets(model, options.target_modules, head)) {
    names.push_back(name);
    targets.insert(layer);
  }
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!head || !name.starts_with(*head)) parameter.set_requires_grad(false);
  }
  stand_in_for(model, targets);
  for (const auto& [name, layer] : frozen_layers_of(model)) {
    if (std::ranges::count(names, name) > 0) layer->add_adapter(options);
  }
  return names;
}

Named<Tensor> lora_parameters(const Module& model) {
  Named<Tensor> all = model.named_parameters();
  std::erase_if(all, [](const auto& entry) { return !is_adapter(entry.first); });
  return all;
}

void merge_lora(const Module& model) {
  replace_modules<FrozenLinear>(model, [](FrozenLinear& layer) { return layer.merged(); });
}

LazyTensors merged_state(const Module& model) {
  std::map<const void*, std::shared_ptr<FrozenLinear>> layers;  // A shared one has several names.
  for (const auto& [name, layer] : frozen_layers_of(model))
    layers[layer->weight().values.raw_data()] = layer;
  LazyTensors state;
  for (const auto& [name, x] : model.state_dict()) {
    if (is_adapter(name)) continue;
    const DType dtype = is_floating(x.dtype()) ? DType::float32 : x.dtype();
    const auto found = layers.find(x.raw_data());
    const auto compute = [stored = x, dtype,
                          layer = found == layers.end() ? nullptr : found->second] {
      Tensor values = layer ? layer->merged_parameter() : clone(to(stored, dtype));
      release_mapped_pages(stored);
      return values;
    };
    state.emplace(name, LazyTensor{x.shape(), dtype, compute});
  }
  return state;
}

void narrow_frozen_weights(const Module& model, int bits) {
  require<UsageError>(bits == 8 || bits == 16 || bits == 32,
                      "frozen weights have 8, 16 or 32 bits, not {}", bits);
  if (bits == 32) return;
  bool is_decoder = dynamic_cast<const Decoder*>(&model) != nullptr;
  std::set<ModulePtr> frozen;
  for (const auto& [name, module] : model.named_modules()) {
    is_decoder = is_decoder || dynamic_cast<const Decoder*>(module.get()) != nullptr;
    // Any other model may use the table of an embedding as it is.
    const auto* table = dynamic_cast<const Embedding*>(module.get());
    if (is_decoder && table != nullptr && !table->weight().requires_grad())
      table->weight().set_data(in_16_bits_if_exact(table->weight().detach()));
    if (FrozenLinear::takes(*module) && !module->parameters()[0].requires_grad())
      frozen.insert(module);
  }
  stand_in_for(model, frozen);
  for (const auto& [name, layer] : frozen_layers_of(model))
    layer->narrow(is_decoder_head(name) ? 16 : bits);
}

void widen_quantized(const Module& model, StateDict& weights) {
  for (const auto& [name, layer] : frozen_layers_of(model)) {
    if (weights.erase(name + ".weight_scales") > 0 && weights.contains(name + ".weight"))
      weights[name + ".weight"] = layer->wide_weight();
  }
}

}  // namespace stretto::nn
