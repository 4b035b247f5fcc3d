#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Stochastic depth (Huang et al., 2016) trains without some residual branches, other ones each
// time.
namespace stretto::algorithms {

enum class TargetBlock : uint8_t { all, bottleneck, basic_block };
enum class StochasticMethod : uint8_t { block, sample };
enum class DropDistribution : uint8_t { linear, uniform };

std::vector<std::string> enum_names(TargetBlock);
std::vector<std::string> enum_names(StochasticMethod);
std::vector<std::string> enum_names(DropDistribution);

struct StochasticDepthOptions {
  TargetBlock target_layer_name = TargetBlock::all;
  StochasticMethod stochastic_method = StochasticMethod::block;
  double drop_rate = 0.2;
  DropDistribution drop_distribution = DropDistribution::linear;
  Time drop_warmup = "0dur";  ///< For a trainer.
  bool whole_epochs = false;

  std::vector<Option> describe();
};

/// Works on the nn::ResidualBlocks below `model`, and returns how many are stochastic. Evaluation
/// scales each branch by the chance that it is kept. A second call only sets the rates.
int64_t apply_stochastic_depth(const nn::Module& model, const StochasticDepthOptions& options = {});

AlgorithmPtr stochastic_depth(const StochasticDepthOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
