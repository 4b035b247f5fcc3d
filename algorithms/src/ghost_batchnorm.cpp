#include "stretto/algorithms/ghost_batchnorm.h"

#include <cmath>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

/// As if the running statistic had moved toward each row of `chunks` [k, C] in turn.
void follow_chunks(const Tensor& running, const Tensor& chunks, double momentum) {
  const int64_t count = chunks.size(0);
  const Tensor age = count - 1 - arange(count, options_of(running));
  running *= std::pow(1 - momentum, count);
  running += sum(chunks * unsqueeze(momentum * pow(1 - momentum, age), 1), 0);
}

/// Normalizes `count` equal chunks in one call, by laying their channels side by side.
Tensor normalize_chunks(const Tensor& x, int64_t count, const BatchNormArguments& norm) {
  const int64_t channels = x.size(1);
  const int64_t size = x.size(0) / count;
  const auto repeated = [&](const Tensor& row) {
    return row.defined() ? flatten(expand(row, {count, channels})) : row;
  };
  BatchNormArguments wide{
      .weight = repeated(norm.weight), .bias = repeated(norm.bias), .momentum = 1, .eps = norm.eps};
  if (norm.running_mean.defined()) {
    wide.running_mean = zeros({count * channels}, options_of(norm.running_mean));
    wide.running_var = zeros_like(wide.running_mean);
  }
  const Tensor by_chunk = reshape(x, {count, size, channels, x.size(2), x.size(3)});
  const Tensor side_by_side =
      reshape(permute(by_chunk, {1, 3, 4, 0, 2}), {size, x.size(2), x.size(3), count * channels});
  const Tensor normalized =
      permute(batch_norm(permute(side_by_side, {0, 3, 1, 2}), wide), {0, 2, 3, 1});
  if (norm.running_mean.defined()) {
    follow_chunks(norm.running_mean, reshape(wide.running_mean, {count, channels}), norm.momentum);
    follow_chunks(norm.running_var, reshape(wide.running_var, {count, channels}), norm.momentum);
    norm.num_batches_tracked += count;
  }
  const Tensor in_order =
      permute(reshape(normalized, {size, x.size(2), x.size(3), count, channels}), {3, 0, 1, 2, 4});
  return permute(reshape(in_order, {x.size(0), x.size(2), x.size(3), channels}), {0, 3, 1, 2});
}

class ChunkedBatchNorm : public nn::Module {
 public:
  ChunkedBatchNorm(const std::shared_ptr<nn::BatchNorm>& norm, int64_t largest_chunk)
      : norm_(add_module("", norm)), largest_chunk_(largest_chunk) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const SyncBatchNorm apart(single_rank());  // A chunk lies on one rank.
    const auto norm = exactly<nn::BatchNorm>(norm_.get());
    if (!norm || !norm->is_training() || x.dim() < 2 || x.size(0) <= largest_chunk_)
      return norm_(x);
    return nn::call_as(*norm, [&](const Tensor& input) { return normalize(*norm, input); }, x);
  }

 private:
  Tensor normalize(const nn::BatchNorm& norm, const Tensor& x) const {
    if (x.dim() != 4)
      return reshape(normalize(norm, reshape(x, {x.size(0), x.size(1), -1, 1})), x.shape());
    const int64_t samples = x.size(0);
    const int64_t chunks = ceil_div(samples, largest_chunk_);
    const int64_t size = ceil_div(samples, chunks);
    BatchNormArguments arguments = norm.arguments();
    arguments.momentum /= static_cast<double>(chunks);
    if (samples % size == 0) return normalize_chunks(x, chunks, arguments);
    const int64_t whole = samples / size * size;
    const Tensor first = normalize_chunks(slice(x, 0, 0, whole), whole / size, arguments);
    return concatenate({first, batch_norm(slice(x, 0, whole, samples), arguments)});
  }

  nn::Child norm_;
  int64_t largest_chunk_;
};

class GhostBatchNorm : public Algorithm {
 public:
  explicit GhostBatchNorm(const GhostBatchNormOptions& options)
      : options_(checked("ghost_batchnorm", options)) {}

  bool uses(Event event) const override {
    return event == Event::init || event == Event::fit_start;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event event, State& state, Logger& logger) override {
    if (event == Event::init) {
      logger.log_hyperparameters({{"GhostBatchNorm/num_new_modules",
                                   std::to_string(apply_ghost_batchnorm(*state.model, options_))}});
      return;
    }
    const int64_t samples = std::min(state.train_dataloader->options().batch_size,
                                     state.device_train_microbatch_size.value_or(INT64_MAX));
    if (samples <= options_.ghost_batch_size)
      warn(
          "ghost_batchnorm does nothing: the model gets {} samples at a time, and ghost_batch_size "
          "is {}",
          samples, options_.ghost_batch_size);
  }

 private:
  GhostBatchNormOptions options_;
};

}  // namespace

std::vector<Option> GhostBatchNormOptions::describe() {
  return {{"ghost_batch_size",
           ghost_batch_size,
           "The most samples that share their statistics",
           {.range = Range::between(1, 1e9)}}};
}

int64_t apply_ghost_batchnorm(const nn::Module& model, const GhostBatchNormOptions& options) {
  checked("ghost_batchnorm", options);
  apply_surgery<ChunkedBatchNorm>(
      "ghost_batchnorm", model, "no batch norm", [&](const nn::ModulePtr& layer) {
        const auto norm = exactly<nn::BatchNorm>(layer);
        return norm ? std::make_shared<ChunkedBatchNorm>(norm, options.ghost_batch_size) : nullptr;
      });
  record_surgery(model, "GhostBatchNorm", GhostBatchNormOptions(options).describe());
  return std::ssize(layers_of<ChunkedBatchNorm>(model));
}

AlgorithmPtr ghost_batchnorm(const GhostBatchNormOptions& options) {
  return std::make_shared<GhostBatchNorm>(options);
}

}  // namespace stretto::algorithms
