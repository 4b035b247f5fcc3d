#include "stretto/algorithms/channels_last.h"

#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class ChannelsLast : public Algorithm {
 public:
  bool uses(Event event) const override {
    return event == Event::after_load;
  }  // After all surgery.

  void apply(Event /*event*/, State& state, Logger& logger) override {
    logger.log_hyperparameters(
        {{"channels_last/num_weights", std::to_string(apply_channels_last(*state.model))}});
  }
};

}  // namespace

int64_t apply_channels_last(const nn::Module& model) {
  int64_t count = 0;
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.dim() != 4) continue;
    if (!parameter.is_contiguous(Layout::channels_last))
      parameter.set_data(contiguous(parameter.detach(), Layout::channels_last));
    ++count;
  }
  if (count == 0) warn("channels_last changed nothing: the model has no convolution");
  return count;
}

AlgorithmPtr channels_last() { return std::make_shared<ChannelsLast>(); }

}  // namespace stretto::algorithms
