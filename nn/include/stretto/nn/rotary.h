#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Rotary positions (arXiv:2104.09864). Channel i of a head turns together with channel i + D/2.
namespace stretto::nn {

/// How the frequencies are lowered, for a longer context than the model was first trained on.
enum class RopeScaling : uint8_t { none, linear, llama3, yarn };
std::vector<std::string> enum_names(RopeScaling);

/// The names are those of `rope_parameters` in Hugging Face's config.json.
struct RotaryOptions {
  double rope_theta = 10'000;
  RopeScaling rope_type = RopeScaling::none;
  double factor = 1;
  int64_t original_max_position_embeddings = 0;  ///< For llama3 and yarn.
  double low_freq_factor = 1;                    ///< This and the next are for llama3,
  double high_freq_factor = 4;
  double beta_fast = 32;  ///< and the rest for yarn.
  double beta_slow = 1;
  std::optional<double> attention_factor{};

  std::vector<Option> describe();
};

/// In radians for each position: one for each pair of channels.
std::vector<float> rotary_frequencies(int64_t head_dim, const RotaryOptions& options = {});

/// The angles of some positions, for the queries and keys of all layers.
class Rotation {
 public:
  /// `positions` are integers [..., T].
  Rotation(const Tensor& positions, int64_t head_dim, const RotaryOptions& options = {});

  /// `x` is [..., T, heads, head_dim].
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor cosines_;
  Tensor sines_;
};

}  // namespace stretto::nn

#pragma GCC visibility pop
