#include <array>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "initial_values.h"
#include "nn/fusion.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/residual.h"

namespace stretto::nn {
namespace {

struct VitNames {
  const char* trunk;  ///< What stands before the rest in a classifier.
  const char* class_token;
  const char* positions;
  const char* patches;
  const char* blocks;
  std::array<const char*, 2> norms;
  const char* mix;
  std::array<const char*, 2> mlp;
  std::array<const char*, 2> scales;
  const char* norm;
  const char* head;
};

const VitNames& vit_names(const VitOptions& options) {
  static constexpr std::array<VitNames, 3> all{{{"vit.",
                                                 "embeddings.cls_token",
                                                 "embeddings.position_embeddings",
                                                 "embeddings.patch_embeddings.projection",
                                                 "encoder.layer",
                                                 {"layernorm_before", "layernorm_after"},
                                                 "attention.output.dense",
                                                 {"intermediate.dense", "output.dense"},
                                                 {"layer_scale1.lambda1", "layer_scale2.lambda1"},
                                                 "layernorm",
                                                 "classifier"},
                                                {"dinov2.",
                                                 "embeddings.cls_token",
                                                 "embeddings.position_embeddings",
                                                 "embeddings.patch_embeddings.projection",
                                                 "encoder.layer",
                                                 {"norm1", "norm2"},
                                                 "attention.output.dense",
                                                 {"mlp.fc1", "mlp.fc2"},
                                                 {"layer_scale1.lambda1", "layer_scale2.lambda1"},
                                                 "layernorm",
                                                 "classifier"},
                                                {"",
                                                 "cls_token",
                                                 "pos_embed",
                                                 "patch_embed.proj",
                                                 "blocks",
                                                 {"norm1", "norm2"},
                                                 "attn.proj",
                                                 {"mlp.fc1", "mlp.fc2"},
                                                 {"ls1.gamma", "ls2.gamma"},
                                                 "norm",
                                                 "head"}}};
  return all.at(static_cast<size_t>(options.family));
}

Tensor vit_initial(const Shape& shape) {
  return is_skipping_init() ? unset_weight(shape) : randn(shape) * 0.02;
}

/// A convolution whose stride is its size, as one product.
class PatchEmbedding : public Module {
 public:
  explicit PatchEmbedding(const VitOptions& o)
      : weight_(add_parameter(
            "weight", vit_initial({o.hidden_size, o.in_channels, o.patch_size, o.patch_size}))),
        bias_(add_parameter("bias", zeros({o.hidden_size}))) {
    allow_capture();
  }

  /// [N, rows, columns, hidden_size]
  Tensor forward(const Tensor& x) override {
    const int64_t side = weight_.size(2);
    require(x.dim() == 4 && x.size(1) == weight_.size(1) && std::min(x.size(2), x.size(3)) >= side,
            "vit: needs images [N, {}, H, W] of at least one patch, {} pixels, not shape {}",
            weight_.size(1), side, x.shape());
    const int64_t rows = x.size(2) / side;
    const int64_t columns = x.size(3) / side;
    const Tensor patches = x.narrow(2, 0, rows * side)
                               .narrow(3, 0, columns * side)
                               .unflatten(3, {columns, side})
                               .unflatten(2, {rows, side})
                               .permute({0, 2, 4, 3, 5, 1});
    return stretto::linear(patches.flatten(3), weight_.permute({0, 2, 3, 1}).flatten(1), bias_);
  }

 private:
  Tensor weight_;
  Tensor bias_;
};

/// A norm, then attention or an MLP, and then any layer scale.
class VitBranch : public Module {
 public:
  VitBranch(const VitOptions& o, bool attends) : heads_(o.num_attention_heads), attends_(attends) {
    const VitNames& names = vit_names(o);
    const int64_t width = o.hidden_size;
    const size_t half = attends ? 0 : 1;
    norm_ = add_module(names.norms.at(half), layer_norm({width, o.layer_norm_eps}));
    if (!attends) {
      first_ = add_module(names.mlp[0], linear({width, o.intermediate_size}));
    } else if (o.family == VitFamily::timm) {
      first_ = add_module("attn.qkv", linear({width, 3 * width}));
    } else {
      apart_ = add_module("attention.attention",
                          std::make_shared<SelfAttention>(SelfAttentionOptions{width, heads_}));
    }
    last_ = attends ? add_module(names.mix, linear({width, width}))
                    : add_module(names.mlp[1], linear({o.intermediate_size, width}));
    if (o.layerscale_value)
      scale_ = add_parameter(names.scales.at(half), full({width}, *o.layerscale_value));
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor y =
        last_(attends_ ? attend(norm_(x)) : activate(first_, Activation::gelu, norm_(x)));
    return scale_.defined() ? y * scale_ : y;
  }

 private:
  Tensor attend(const Tensor& x) const {
    const Tensor rows = x.flatten(0, 1);
    const PackedSequences sequences =
        is_tracing() ? PackedSequences(full({x.size(0)}, static_cast<double>(x.size(1)),
                                            {DType::int64, x.device()}),
                                       x.size(1))
                     : PackedSequences(std::vector(x.size(0), x.size(1)), x.device());
    return (first_ ? attention(first_(rows).unflatten(1, {3, heads_, -1}), sequences)
                   : apart_(rows, sequences))
        .reshape(x.shape());
  }

  int64_t heads_;
  bool attends_;
  Child norm_;
  Child first_;
  ChildOf<SelfAttention> apart_;
  Child last_;
  Tensor scale_;
};

class VitResidual : public ResidualBlock {
 public:
  VitResidual(const VitOptions& options, bool attends) {
    connect({add_module("", std::make_shared<VitBranch>(options, attends)),
             add_module(attends ? "after_attention" : "after_mlp", identity())});
    allow_capture();
  }
};

class VitBlock : public Module {
 public:
  /// With `keeps_first`, it gives only the class token, for which alone its MLP then runs.
  VitBlock(const VitOptions& options, bool keeps_first)
      : attend_(add_module("", std::make_shared<VitResidual>(options, true))),
        mlp_(add_module("", std::make_shared<VitResidual>(options, false))),
        keeps_first_(keeps_first) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor y = attend_(x);
    return mlp_(keeps_first_ ? y.narrow(1, 0, 1) : y);
  }

 private:
  Child attend_;
  Child mlp_;
  bool keeps_first_;
};

/// `table` is [1, 1 + side², hidden_size], with the class token's first.
Tensor positions_for(const Tensor& table, Size2d grid) {
  const auto side = static_cast<int64_t>(std::lround(std::sqrt(table.size(1) - 1)));
  if (side == grid.height && side == grid.width) return table;
  const Tensor image =
      table.narrow(1, 1, table.size(1) - 1).unflatten(1, {side, side}).permute({0, 3, 1, 2});
  const Tensor resized = interpolate(image, {.size = grid, .mode = Interpolation::bicubic});
  return concatenate({table.narrow(1, 0, 1), resized.permute({0, 2, 3, 1}).flatten(1, 2)}, 1);
}

class Vit : public Model {
 public:
  explicit Vit(const VitOptions& o)
      : options_(o), trunk_(o.num_classes > 0 ? vit_names(o).trunk : "") {
    require<UsageError>(o.hidden_size % o.num_attention_heads == 0 && o.image_size >= o.patch_size,
                        "vit: num_attention_heads must divide hidden_size, and image_size must be "
                        "at least patch_size");
    const VitNames& names = vit_names(o);
    const int64_t side = o.image_size / o.patch_size;
    class_token_ = add_parameter(trunk_ + names.class_token, vit_initial({1, 1, o.hidden_size}));
    positions_ =
        add_parameter(trunk_ + names.positions, vit_initial({1, 1 + side * side, o.hidden_size}));
    patches_ = add_module(trunk_ + names.patches, std::make_shared<PatchEmbedding>(o));
    for (int64_t i = 0; i < o.num_hidden_layers; ++i) {
      blocks_.push_back(add_module(
          fmt::format("{}{}.{}", trunk_, names.blocks, i),
          std::make_shared<VitBlock>(o, i + 1 == o.num_hidden_layers && !reads_patches())));
    }
    norm_ = add_module(trunk_ + names.norm, layer_norm({o.hidden_size, o.layer_norm_eps}));
    if (o.num_classes > 0)
      head_ = add_module(names.head,
                         linear({(reads_patches() ? 2 : 1) * o.hidden_size, o.num_classes}));
    allow_capture();
  }

  Tensor forward(const Tensor& images) override {
    const Tensor grid = patches_(images);
    const Tensor first = class_token_.to(grid.dtype()).expand({images.size(0), -1, -1});
    Tensor x = concatenate({first, grid.flatten(1, 2)}, 1) +
               positions_for(positions_, {grid.size(1), grid.size(2)});
    for (const Child& block : blocks_) x = block(x);
    x = norm_(x);
    Tensor features = x.select(1, 0);
    if (reads_patches())
      features = concatenate({features, x.narrow(1, 1, x.size(1) - 1).mean(1)}, 1);
    return head_ ? head_(features) : features;
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return head_ ? classifier_->loss(outputs, batch) : multiple_negatives_ranking_loss(outputs);
  }
  Tensor loss_weight(const Batch& batch) const override { return classifier_->loss_weight(batch); }
  Tensor sample_losses(const Tensor& outputs, const Batch& batch) override {
    return classifier_->sample_losses(outputs, batch);
  }

  std::optional<std::string> classifier_head() const override {
    return head_ ? std::optional(fmt::format("{}.", vit_names(options_).head)) : std::nullopt;
  }
  std::string task() const override { return head_ ? "classification" : "embedding"; }

  StateDict adapt_weights(StateDict weights) const override {
    const VitNames& names = vit_names(options_);
    StateDict adapted;
    for (auto& [given, value] : weights) {
      const std::string name =
          given.substr(given.starts_with(names.trunk) ? std::strlen(names.trunk) : 0);
      const bool is_of_head = name.starts_with(fmt::format("{}.", names.head));
      if (name.starts_with("pooler.") || name.ends_with("mask_token") || (is_of_head && !head_))
        continue;
      adapted.emplace(is_of_head ? name : trunk_ + name, std::move(value));
    }
    const auto table = adapted.find(trunk_ + names.positions);
    if (table != adapted.end() && table->second.dim() == 3 && table->second.size(1) > 1) {
      const NoGrad no_grad;
      table->second = positions_for(table->second.to(DType::float32),
                                    options_.image_size / options_.patch_size);
    }
    return adapted;
  }

  void check_config(const std::filesystem::path& folder) const override {
    const VitOptions saved = read_vit_config(folder);
    require<UsageError>(saved.num_attention_heads == options_.num_attention_heads &&
                            saved.layer_norm_eps == options_.layer_norm_eps,
                        "its config.json has another num_attention_heads or layer_norm_eps than "
                        "the model; make the model from read_vit_config");
  }

 private:
  bool reads_patches() const {
    return options_.family == VitFamily::dinov2 && options_.num_classes > 0;
  }

  VitOptions options_;
  std::string trunk_;
  Tensor class_token_;
  Tensor positions_;
  Child patches_;
  std::vector<Child> blocks_;
  Child norm_;
  Child head_;
  ModelPtr classifier_ = classifier(std::make_shared<Module>());  ///< For its loss.
};

}  // namespace

ModelPtr vit(const VitOptions& options) { return std::make_shared<Vit>(checked("vit", options)); }

}  // namespace stretto::nn
