#pragma once

#include <cstdint>
#include <vector>

#include "stretto/autograd/autocast.h"
#include "stretto/trainer/state.h"

// What training, evaluation and prediction do alike with batches.
namespace stretto {

/// The loader's batches, or `subset` if that is positive and fewer.
int64_t batches_to_use(const data::Loader& loader, int64_t subset);

struct BatchPlace {
  int64_t epoch;
  int64_t index;
  int64_t epoch_length;
};

/// On the state's device, and transformed there.
Batch fetch(const State& state, data::Loader& loader, const DataSpec& spec,
            const BatchPlace& place);

int64_t samples_in(const Batch& batch, const DataSpec& spec);
int64_t tokens_in(const Batch& batch, const DataSpec& spec);
std::vector<Batch> microbatches_of(const Batch& batch, int64_t size, const DataSpec& spec);

/// Runs the model's part of the work.
template <class Work>
auto in_precision(const State& state, const Work& work) {
  const Autocast autocast(narrow_type(state.precision));
  return work();
}

}  // namespace stretto
