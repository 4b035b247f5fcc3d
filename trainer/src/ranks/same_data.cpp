#include "ranks/same_data.h"

#include <cmath>

#include "core/check.h"
#include "core/collectives.h"

namespace stretto {
namespace {

/// A sum that depends on the order of the elements.
double summary_of(const Tensor& x) {
  double total = 0;
  int64_t place = 0;
  for (const double value : x.defined() ? x.to_vector<double>() : std::vector<double>())
    total += std::isfinite(value) ? std::abs(value) * static_cast<double>(1 + place++ % 7) : 0;
  return total;
}

std::vector<double> summaries_of(const data::Dataset& dataset) {
  constexpr int64_t count = 8;
  // A streamed dataset would fetch a shard for each.
  const int64_t span = dataset.order({}) ? std::min(dataset.size(), count) : dataset.size();
  std::vector<double> summaries{static_cast<double>(dataset.size())};
  for (int64_t i = 0; i < count; ++i) {
    data::SampleRandom random(0);
    const data::Sample sample = dataset.get((span - 1) * i / (count - 1), random);
    summaries.insert(summaries.end(), {summary_of(sample.input), summary_of(sample.target)});
  }
  return summaries;
}

}  // namespace

void check_same_data(const State& state, const data::LoaderPtr& loader) {
  Communicator& ranks = *state.communicator;
  if (ranks.world_size() == 1 || !loader || loader->options().share) return;
  const std::vector<double> own = summaries_of(*loader->dataset());
  // What a dataset draws from a generator of its own differs between any two readings.
  std::vector<double> drift = summaries_of(*loader->dataset());
  for (size_t i = 0; i < own.size(); ++i) drift[i] = std::abs(drift[i] - own[i]);
  drift = reduced(ranks, drift, ReduceBy::max);
  std::vector<double> negated = own;
  for (double& value : negated) value = -value;
  const std::vector<double> most = reduced(ranks, own, ReduceBy::max);
  const std::vector<double> least = reduced(ranks, negated, ReduceBy::max);
  constexpr double rounding = 1e-4;  // Hosts may have different processors.
  for (size_t i = 0; i < own.size(); ++i) {
    require<UsageError>(drift[i] > 0 || most[i] + least[i] <= (i == 0 ? 0 : rounding * most[i]),
                        "the ranks have different datasets, of which each would read only its "
                        "part; give all the same one, or give each loader the share {{0, 1}} to "
                        "read all of its own");
  }
}

}  // namespace stretto
