#pragma once

#include "testing/golden.h"
#include "testing/training.h"

// The data and the networks of tests/oracles/make_generative.py.
namespace stretto::testing::generative {

inline constexpr int64_t features = 6;
inline constexpr int64_t latent = 3;

inline nn::ModulePtr mlp(int64_t inputs, int64_t outputs) {
  return nn::sequential({nn::linear({inputs, 16}), nn::tanh(), nn::linear({16, outputs})});
}

/// Ten batches, of which each rank takes its share.
inline data::LoaderPtr loader(int ranks = 1) {
  return data::loader(data::tensors(float_pattern({80, features + latent + 1}, 500), zeros({80})),
                      {.batch_size = 8 / ranks});
}

inline Tensor samples(const Batch& batch) { return slice(batch.inputs, 1, 0, features); }
inline Tensor noise(const Batch& batch) {
  return slice(batch.inputs, 1, features, features + latent);
}
/// For each sample, a number from 0 to 1.
inline Tensor shares(const Batch& batch) {
  return (slice(batch.inputs, 1, features + latent, features + latent + 1) + 1) / 2;
}

inline Doubles series(const InMemoryLogger& log, const std::string& key) {
  return log.get_timeseries(key).at(key);
}

/// Checks each value that PyTorch recorded for `model`, to 0.1%.
inline void check_against_pytorch(const InMemoryLogger& log, const std::string& model) {
  const json golden = read_golden("generative").at(model);
  REQUIRE(golden.size() >= 4);
  for (const auto& entry : golden.items()) {
    INFO(entry.key());
    const Doubles expected = entry.value().get<Doubles>();
    const Doubles actual = series(log, entry.key());
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i)
      CHECK(std::abs(actual[i] - expected[i]) <= 1e-3 * std::abs(expected[i]));
  }
}

}  // namespace stretto::testing::generative
