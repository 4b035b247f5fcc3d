#include "mixing.h"

#include "batch_parts.h"
#include "draws.h"
#include "nn/losses.h"

namespace stretto::algorithms {
namespace {

bool can_be_pasted(const Tensor& targets, const Tensor& mask) {
  return mask.defined() && are_masks(targets, {mask.size(0), mask.size(1)});
}

}  // namespace

Tensor Mixture::permuted(const Tensor& targets) const { return index_select(targets, 0, partners); }

Tensor Mixture::blend(const Tensor& own, const Tensor& other) const {
  return own * (1 - share) + other * share;
}

Tensor Mixture::targets(const Tensor& logits, const Tensor& targets) const {
  if (can_be_pasted(targets, mask)) return where(mask, permuted(targets), targets);
  const Tensor dense = dense_targets("mixing targets", logits, targets);
  if (is_floating(targets.dtype()) || targets.dim() == 1) return blend(dense, permuted(dense));
  // Where either label is ignored, a position keeps its own.
  const Tensor other = permuted(targets);
  return blend(dense, dense_targets("mixing targets", logits,
                                    where(minimum(targets, other) < 0, targets, other)));
}

Tensor partners_for(std::string_view op, const Batch& batch, const Tensor& given) {
  require(batch.inputs.defined() && batch.inputs.dim() > 0, "{}: the batch has no inputs", op);
  const int64_t count = batch.size();
  const Device device = batch.inputs.device();
  if (given.defined()) {
    require(given.shape() == Shape{count}, "{}: {} samples need as many indices, not shape {}", op,
            count, given.shape());
  }
  Tensor partners = given.defined() ? to(given, device) : uploaded_indices(device, count, [count] {
    return default_generator().permutation(count);
  });
  const Tensor scored = scored_samples(batch);
  if (!scored.defined()) return partners;
  const Tensor own = to(scored, device);
  return where(logical_and(own, index_select(own, 0, partners)), partners,
               arange(count, {.device = device}));
}

bool MixingAlgorithm::uses(Event event) const {
  return event == Event::before_forward || event == Event::before_loss ||
         event == (mixes_losses_ ? Event::before_backward : Event::after_loss);
}

void MixingAlgorithm::apply(Event event, State& state, Logger& /*logger*/) {
  if (event == Event::before_forward) {
    require(state.batch.targets.defined(), "{}: the batch has no targets", name());
    mixture_ = mix(state.batch);
    state.batch.inputs = mixture_.inputs;
  } else if (event == Event::before_loss) {
    unmixed_targets_ = state.batch.targets;
    if (!mixes_losses_) state.batch.targets = mixture_.targets(state.outputs, unmixed_targets_);
  } else {
    if (mixes_losses_) {
      mix_losses(state);
    } else {
      state.batch.targets = unmixed_targets_;
    }
    mixture_ = {};
    unmixed_targets_ = {};
  }
}

void MixingAlgorithm::mix_losses(State& state) const {
  require(!can_be_pasted(unmixed_targets_, mixture_.mask),
          "{}: targets for each pixel cannot be used with interpolate_loss", name());
  Batch other = state.batch;
  other.targets = mixture_.permuted(unmixed_targets_);
  const Autocast autocast(narrow_type(state.precision));
  const nn::Losses losses = state.model->named_losses(state.all_outputs(), other);
  state.loss = mixture_.blend(state.loss, nn::loss_to_train(losses));
}

}  // namespace stretto::algorithms
