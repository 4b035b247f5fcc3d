#include "sharded_gradients.h"

#include <algorithm>
#include <utility>

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto::distributed {

ShardedGradients::ShardedGradients(const optim::FlatLayout& layout, const Shards& shards,
                                   CommunicatorPtr ranks, const TensorOptions& options)
    : FlatGradients(layout, {}),
      shards_(shards),
      ranks_(std::move(ranks)),
      own_(shards.of(ranks_->rank())),
      shard_(zeros({own_.size()}, options)),
      is_averaged_(layout.places().size()) {
  for (size_t i = 0; i < is_averaged_.size(); ++i) {
    on_clear_grad(layout[i].parameter,
                  clearers_.emplace_back(std::make_shared<std::function<void()>>([this, i] {
                    has_cleared_ = has_cleared_ || is_averaged_[i];
                    is_averaged_[i] = false;
                  })));
  }
}

void ShardedGradients::zero_cleared() {
  if (!std::exchange(has_cleared_, false)) return;
  for (size_t i = 0; i < is_averaged_.size(); ++i) {
    const optim::FlatSpan part = layout_[i].span.within(own_);
    if (!is_averaged_[i] && !part.empty()) fill_(part.of(shard_, own_.begin), 0);
  }
}

bool ShardedGradients::has(size_t parameter) const {
  return is_averaged_[parameter] || FlatGradients::has(parameter);
}

void ShardedGradients::clear() {
  fill_(shard_, 0);
  has_cleared_ = false;
  is_averaged_.assign(is_averaged_.size(), false);
  if (std::exchange(whole_, {}).defined()) place_in_whole();
}

const Tensor& ShardedGradients::whole() {
  if (is_whole()) return FlatGradients::whole();
  const NoGrad no_grad;
  zero_cleared();
  const Tensor all = zeros({layout_.size()}, options_of(shard_));
  if (std::ranges::count(is_averaged_, true) > 0) {
    if (!own_.empty()) copy_(own_.of(all), shard_);
    shards_.all_gather(all, *ranks_);
  }
  for (size_t i = 0; i < is_averaged_.size(); ++i) {
    const Tensor& parameter = layout_[i].parameter;
    const Tensor place = layout_.view(all, i);
    const bool has_any = has(i);
    if (parameter.grad().defined()) place += parameter.grad();
    parameter.clear_grad();
    place_grad(parameter, place);
    if (has_any) set_grad(parameter, place);
  }
  is_averaged_.assign(is_averaged_.size(), false);
  whole_ = all;
  return FlatGradients::whole();
}

const Tensor& ShardedGradients::held() {
  if (is_whole()) return whole_;
  zero_cleared();
  if (std::ranges::count(is_averaged_, true) == 0) return whole();
  require(std::ranges::none_of(layout_.places(),
                               [](const auto& place) { return place.parameter.grad().defined(); }),
          "optimizer: some gradients have been averaged over the ranks, and later ones have not; "
          "call average_gradients after the last backward pass");
  return shard_;
}

void ShardedGradients::add_averaged(const optim::FlatSpan& span, const Tensor& averages) const {
  span.of(shard_, own_.begin) += averages;
}

}  // namespace stretto::distributed
