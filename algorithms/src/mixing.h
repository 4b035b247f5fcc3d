#pragma once

#include <string_view>

#include "stretto/algorithms/mixture.h"
#include "stretto/trainer/callback.h"

namespace stretto::algorithms {

/// `given`, or if that is undefined a random permutation. In a pair with a sample whose labels are
/// all ignored, a sample is its own partner, so that the one neither gains a target nor dilutes
/// one.
Tensor partners_for(std::string_view op, const Batch& batch, const Tensor& given);

/// Mixes each microbatch, and then either its targets or its losses.
///
/// It takes the targets as the algorithms before it have left them, so that label smoothing and a
/// second mixture reach both samples. For losses that means running last.
class MixingAlgorithm : public Algorithm {
 public:
  explicit MixingAlgorithm(bool mixes_losses) : mixes_losses_(mixes_losses) {}

  bool uses(Event event) const override;
  bool supports_train_step() const override { return false; }
  bool allows_capture() const override { return true; }
  bool interpolates_loss() const override { return mixes_losses_; }
  Position position() const override {
    return mixes_losses_ ? Position::last : Position::as_listed;
  }
  void apply(Event event, State& state, Logger& logger) override;

 private:
  virtual Mixture mix(const Batch& batch) const = 0;
  void mix_losses(State& state) const;

  bool mixes_losses_;
  Mixture mixture_;
  Tensor unmixed_targets_;
};

inline Option interpolate_loss_option(bool& field) {
  return {"interpolate_loss", field, "Mix the losses for the two targets, and not the targets"};
}

}  // namespace stretto::algorithms
