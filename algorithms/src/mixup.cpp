#include "stretto/algorithms/mixup.h"

#include <algorithm>

#include "core/check.h"
#include "draws.h"
#include "mixing.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::algorithms {
namespace {

class MixUp : public MixingAlgorithm {
 public:
  explicit MixUp(const MixUpOptions& options)
      : MixingAlgorithm(options.interpolate_loss), options_(checked("mixup", options)) {}

  std::vector<Option> describe() override { return options_.describe(); }

 private:
  Mixture mix(const Batch& batch) const override { return mixup_batch(batch, {options_.alpha}); }

  MixUpOptions options_;
};

}  // namespace

std::vector<Option> MixUpOptions::describe() {
  return {{"alpha",
           alpha,
           "Shares come from Beta(alpha, alpha); the larger, the more even",
           {.range = Range::between(0, 1e6)}},
          interpolate_loss_option(interpolate_loss)};
}

Mixture mixup_batch(const Batch& batch, const MixUpBatchOptions& options) {
  checked("mixup_batch", MixUpOptions{options.alpha});
  require<UsageError>(Range::between(0, 1).contains(options.mixing.value_or(0)),
                      "mixup_batch: mixing must be in [0, 1]");
  require(batch.inputs.defined(), "mixup_batch: the batch has no inputs");
  const Tensor share =
      uploaded(batch.inputs.device(), DType::float64, {},
               [alpha = options.alpha, fixed = options.mixing](const Tensor& host) {
                 const double drawn = fixed ? 0 : draw_beta(default_generator(), alpha);
                 *host.mutable_data<double>() = fixed.value_or(std::min(drawn, 1 - drawn));
               });
  Mixture mixture{.partners = partners_for("mixup_batch", batch, options.indices),
                  .share = to(share, promote(batch.inputs.dtype(), DType::float32))};
  mixture.inputs = mixture.blend(batch.inputs, mixture.permuted(batch.inputs));
  return mixture;
}

AlgorithmPtr mixup(const MixUpOptions& options) { return std::make_shared<MixUp>(options); }

}  // namespace stretto::algorithms
