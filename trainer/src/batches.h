#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/autograd/autocast.h"
#include "stretto/trainer/state.h"

// What training, evaluation and prediction do alike with batches.
namespace stretto {

/// The loader's batches, or `subset` if that is positive and fewer.
int64_t batches_to_use(const data::Loader& loader, int64_t subset);

/// This rank's share of `loader`, unless it has been given one.
data::LoaderPtr divided(const data::LoaderPtr& loader, const Communicator& ranks);
int64_t global_batch_size(const State& state);

struct BatchPlace {
  int64_t epoch;
  int64_t index;
  int64_t epoch_length;
};

/// On the state's device, and transformed there. Nothing if a short batch leaves this rank none.
std::optional<Batch> fetch(const State& state, data::Loader& loader, const DataSpec& spec,
                           const BatchPlace& place);
/// The first rank's share, for one without any to keep in step with.
Batch fetch_stand_in(const State& state, const data::Loader& loader, const DataSpec& spec,
                     const BatchPlace& place);

int64_t samples_in(const Batch& batch, const DataSpec& spec);
int64_t tokens_in(const Batch& batch, const DataSpec& spec);
/// Those that the loss is a mean over.
int64_t scored_tokens_in(const Batch& batch, const DataSpec& spec);
/// It may read a sample to find out.
bool counts_tokens(const data::LoaderPtr& loader, const DataSpec& spec);
/// Of `size` samples. To avoid a last one of a single sample, which batch norm cannot take, they
/// are evened out, with up to `most` in each.
std::vector<Batch> microbatches_of(const Batch& batch, int64_t size, const DataSpec& spec,
                                   int64_t most = 0);

/// Runs the model's part of the work.
template <class Work>
auto in_precision(const State& state, const Work& work) {
  const Autocast autocast(narrow_type(state.precision));
  return work();
}

}  // namespace stretto
