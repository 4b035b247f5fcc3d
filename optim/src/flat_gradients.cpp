#include "flat_gradients.h"

#include <algorithm>

#include "core/check.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/tape.h"

namespace stretto::optim {

FlatGradients::FlatGradients(const FlatLayout& layout, const TensorOptions& options,
                             const DistributionOptions& distribution)
    : layout_(layout),
      options_(options),
      distribution_(distribution),
      own_(layout.shard_of(distribution.communicator->rank())),
      in_shards_(layout.places().size()) {
  if (layout.is_sharded() && distribution.zero_stage == 2) {
    shard_ = zeros({own_.size()}, options);
  } else {
    whole_ = zeros({layout.size()}, options);
  }
  place_in_whole();
}

void FlatGradients::place_in_whole() const {
  for (size_t i = 0; i < in_shards_.size(); ++i)
    place_grad(layout_[i].parameter, is_whole() ? layout_.view(whole_, i) : Tensor());
}

bool FlatGradients::has(size_t parameter) const {
  return in_shards_[parameter] || layout_[parameter].parameter.grad().defined();
}

void FlatGradients::clear() {
  if (!shard_.defined()) return;
  fill_(shard_, 0);
  in_shards_.assign(in_shards_.size(), false);
  if (std::exchange(whole_, {}).defined()) place_in_whole();
}

const Tensor& FlatGradients::whole() {
  const NoGrad no_grad;
  if (!is_whole()) {
    const Tensor all = zeros({layout_.size()}, options_);
    if (std::ranges::count(in_shards_, true) > 0) {
      if (!own_.empty()) copy_(own_.of(all), shard_);
      layout_.complete(all, *distribution_.communicator);
    }
    for (size_t i = 0; i < in_shards_.size(); ++i) {
      const Tensor& parameter = layout_[i].parameter;
      const Tensor place = layout_.view(all, i);
      const bool has_any = has(i);
      if (parameter.grad().defined()) place += parameter.grad();
      parameter.clear_grad();
      place_grad(parameter, place);
      if (has_any) set_grad(parameter, place);
    }
    in_shards_.assign(in_shards_.size(), false);
    whole_ = all;
  }
  clear_stale();
  return whole_;
}

const Tensor& FlatGradients::held() {
  if (is_whole()) return whole_;
  if (std::ranges::count(in_shards_, true) == 0) return whole();
  require(std::ranges::none_of(layout_.places(),
                               [](const auto& place) { return place.parameter.grad().defined(); }),
          "optimizer: some gradients have been averaged over the ranks, and later ones have not; "
          "call average_gradients after the last backward pass");
  return shard_;
}

Tensor FlatGradients::shard() {
  const Tensor& gradients = held();
  return is_whole() ? own_.of(gradients) : gradients;
}

void FlatGradients::clear_stale() const {
  const NoGrad no_grad;
  for (size_t i = 0; is_whole() && i < in_shards_.size(); ++i) {
    if (!has(i)) fill_(layout_.view(whole_, i), 0);
  }
}

}  // namespace stretto::optim
