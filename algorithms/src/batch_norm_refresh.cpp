#include "batch_norm_refresh.h"

#include <algorithm>
#include <cmath>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

/// Enough to leave 1% of the old statistics.
int64_t passes_to_refresh(const nn::Module& model) {
  constexpr double most_passes = 500;
  double passes = 0;
  for (const nn::BatchNorm* norm : layers_of<nn::BatchNorm>(model)) {
    const BatchNormArguments arguments = norm->arguments();
    if (!arguments.training || !arguments.running_mean.defined() || arguments.momentum <= 0)
      continue;
    passes = std::max({passes, 1.0, std::ceil(std::log(0.01) / std::log1p(-arguments.momentum))});
  }
  return static_cast<int64_t>(std::min(passes, most_passes));
}

}  // namespace

void refresh_batch_norms(const State& state) {
  const int64_t passes = passes_to_refresh(*state.model);
  if (passes == 0) return;
  const data::DatasetPtr& dataset = state.train_dataloader->dataset();
  data::LoaderOptions options = state.train_dataloader->options();
  options.batch_size = std::min({options.batch_size, dataset->epoch_size(),
                                 state.device_train_microbatch_size.value_or(INT64_MAX)});
  options.drop_last = true;
  options.keep_on_device = false;
  options.share.reset();
  const data::LoaderPtr loader = data::loader(dataset, options);
  const auto& transforms = state.train_data_spec.device_transforms;

  const NoGrad no_grad;
  for (int64_t pass = 0; pass < passes; ++pass) {
    Batch batch =
        loader->batch(pass / loader->size(), pass % loader->size(), std::nullopt, state.device);
    if (transforms) batch = transforms(std::move(batch), state.device);
    const Autocast autocast(narrow_type(state.precision));
    (*state.model)(batch);
  }
  if (state.communicator->world_size() == 1) return;
  for (const auto& [name, buffer] : state.model->named_buffers())
    state.communicator->broadcast(buffer);
}

}  // namespace stretto::algorithms
