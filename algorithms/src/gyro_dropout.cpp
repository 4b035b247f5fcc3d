#include "stretto/algorithms/gyro_dropout.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "draws.h"
#include "model_surgery.h"
#include "run_clock.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/nn/layers.h"
#include "stretto/runtime/launch.h"

namespace stretto::algorithms {
namespace {

/// Each mask, and each choice among them, has a random stream of its own, so a checkpoint needs
/// none.
class GyroMasks {
 public:
  GyroMasks(const GyroDropoutOptions& options, uint64_t layer, int64_t steps)
      : options_(options), layer_(layer), steps_(steps) {}

  /// From then on it does not count forward passes.
  void set_time(int64_t step, int64_t steps) {
    step_ = step;
    steps_ = steps;
    counts_passes_ = false;
  }

  /// Writes the next pass's masks [tau, features].
  void write(const Tensor& host) {
    constexpr uint64_t gyro_stream = uint64_t{1} << 62U;
    const Generator random = default_generator().fork(gyro_stream + layer_);
    const int64_t period = std::max<int64_t>(steps_ / options_.sigma, 1) * options_.tau;
    Generator picks = random.fork(0).fork(step_ / period);
    if (counts_passes_) ++step_;
    const std::tuple wanted(picks.seed(), picks.stream(), host.numel());
    if (std::exchange(drawn_for_, wanted) != wanted) {
      masks_.clear();
      for (int64_t row = 0; row < options_.tau; ++row) {
        Generator mask = random.fork(1).fork(picks.below(options_.sigma));
        for (int64_t i = 0; i < host.size(1); ++i) masks_.push_back(mask.uniform() > options_.p);
      }
    }
    std::ranges::copy(masks_, host.mutable_data<bool>());
  }

 private:
  GyroDropoutOptions options_;
  uint64_t layer_;
  int64_t steps_;
  int64_t step_ = 0;
  bool counts_passes_ = true;
  std::tuple<uint64_t, uint64_t, int64_t> drawn_for_{};
  std::vector<bool> masks_;
};

class GyroLayer : public nn::Module {
 public:
  GyroLayer(const GyroDropoutOptions& options, uint64_t number, int64_t steps)
      : masks(std::make_shared<GyroMasks>(options, number, steps)), options_(options) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    if (!is_training()) return x;
    require(x.dim() >= 2, "gyro_dropout: needs [N, C, ...], not shape {}", x.shape());
    const Tensor chosen = uploaded(x.device(), DType::boolean, {options_.tau, x.size(1)},
                                   [masks = masks](const Tensor& host) { masks->write(host); });
    const Tensor rows =
        uploaded_indices(x.device(), x.size(0), [samples = x.size(0), tau = options_.tau] {
          std::vector<int64_t> mask_of(samples);
          for (int64_t i = 0; i < samples; ++i) mask_of[i] = i * tau / samples;
          return mask_of;
        });
    Tensor scale = index_select(stretto::to(chosen, x.dtype()), 0, rows) / (1 - options_.p);
    while (scale.dim() < x.dim()) scale = unsqueeze(scale, -1);
    return x * scale;
  }

  std::shared_ptr<GyroMasks> masks;  // A graph reads them too.

 private:
  GyroDropoutOptions options_;
};

/// The present step and their number. If that is not known, progress is cut into `otherwise` steps.
std::pair<int64_t, int64_t> place_in_run(const State& state, int64_t otherwise) {
  if (const int64_t batches = batches_in_run(state); batches > 0)
    return {state.timestamp.batch, batches};
  return {static_cast<int64_t>(state.progress() * static_cast<double>(otherwise)), otherwise};
}

class GyroDropout : public Algorithm {
 public:
  explicit GyroDropout(const GyroDropoutOptions& options)
      : options_(checked("gyro_dropout", options)) {}

  bool uses(Event event) const override {
    return event == Event::init || event == Event::before_dataloader;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event event, State& state, Logger& logger) override {
    if (event == Event::init) {
      logger.log_hyperparameters({{"gyro_dropout/num_layers",
                                   std::to_string(apply_gyro_dropout(*state.model, 1, options_))}});
      return;
    }
    const auto [step, steps] = place_in_run(state, options_.sigma);
    for (const GyroLayer* layer : layers_of<GyroLayer>(*state.model))
      layer->masks->set_time(step, steps);
  }

 private:
  GyroDropoutOptions options_;
};

}  // namespace

std::vector<Option> GyroDropoutOptions::describe() {
  return {{"p", p, "The share of the features that each mask drops", {.range = Range::below_one()}},
          {"sigma", sigma, "Masks in all", {.range = Range::between(1, 1e9)}},
          {"tau",
           tau,
           "Masks in use at a time, each for a share of the batch",
           {.range = Range::between(1, 1e5)}}};
}

int64_t apply_gyro_dropout(const nn::Module& model, int64_t steps,
                           const GyroDropoutOptions& options) {
  checked("gyro_dropout", options);
  require<UsageError>(steps > 0, "apply_gyro_dropout: the run needs at least one step, not {}",
                      steps);
  uint64_t count = layers_of<GyroLayer>(model).size();
  apply_surgery<GyroLayer>(
      "gyro_dropout", model, "no dropout layer", [&](const nn::ModulePtr& layer) {
        return exactly<nn::Dropout>(layer) ? std::make_shared<GyroLayer>(options, count++, steps)
                                           : nullptr;
      });
  return static_cast<int64_t>(count);
}

AlgorithmPtr gyro_dropout(const GyroDropoutOptions& options) {
  return std::make_shared<GyroDropout>(options);
}

}  // namespace stretto::algorithms
