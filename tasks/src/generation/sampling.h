#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <vector>

#include "stretto/core/random.h"
#include "stretto/tasks/generation.h"

namespace stretto::tasks {

inline constexpr const char* generation_config_name = "generation_config.json";

/// What a model folder says about generating.
struct GenerationConfig {
  GenerationConfig() = default;
  /// A setting that would change the text, and that Stretto cannot follow, is a UsageError.
  explicit GenerationConfig(const std::filesystem::path& folder);

  SamplingOptions sampling{};
  bool samples = false;
  std::set<int64_t> ends{};
};

class Sampler {
 public:
  Sampler(const SamplingOptions& given, const GenerationConfig& usual);

  /// Not normalized, and 0 for the tokens that are left out. `seen` are the tokens so far.
  std::vector<double> weights(std::vector<float> logits, const std::vector<int64_t>& seen) const;
  int64_t choose(std::vector<float> logits, const std::vector<int64_t>& seen,
                 Generator& random) const;

 private:
  void penalize(std::vector<float>& logits, const std::vector<int64_t>& seen) const;

  double repetition_penalty_;
  double temperature_;
  int64_t top_k_;
  double top_p_;
  double min_p_;
};

}  // namespace stretto::tasks
