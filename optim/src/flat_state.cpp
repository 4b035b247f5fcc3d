#include "flat_state.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto::optim {
namespace {

constexpr auto update_bytes = static_cast<int64_t>(sizeof(kernels::ParameterUpdate));

}  // namespace

Optimizer::FlatState::FlatState(const std::vector<ParameterGroup>& groups, int moment_count,
                                const DistributionOptions& distribution, const FlatState* previous)
    : ranks_(distribution.communicator),
      layout_(groups, distribution.zero_stage > 0 ? ranks_->world_size() : 1,
              need_whole_matrices(groups)),
      own_(layout_.shard_of(ranks_->rank())),
      weights_(layout_),
      gradients_(layout_, options_of(weights_.whole()), distribution),
      steps_(zeros({std::ssize(layout_.places())}, {DType::int64, weights_.whole().device()})) {
  for (int i = 0; i < moment_count; ++i)
    moments_.at(i) = zeros({own_.size()}, options_of(weights_.whole()));
  if (previous != nullptr) carry_over(*previous);
}

std::vector<bool> Optimizer::FlatState::need_whole_matrices(
    const std::vector<ParameterGroup>& groups) {
  std::vector<bool> needs;
  needs.reserve(groups.size());
  for (const ParameterGroup& group : groups) needs.push_back(group.rule.muon() != nullptr);
  return needs;
}

Tensor Optimizer::FlatState::whole_of(const Tensor& moments) const {
  if (!layout_.is_sharded()) return moments;
  Tensor whole = empty_like(weights_.whole());
  if (!own_.empty()) transfer(moments, own_.of(whole));
  layout_.complete(whole, *ranks_);
  return whole;
}

void Optimizer::FlatState::carry_over(const FlatState& previous) {
  const auto for_each_kept = [&](const auto& visit) {
    const std::vector<FlatLayout::Place>& old = previous.layout_.places();
    for (size_t i = 0; i < layout_.places().size(); ++i) {
      const auto same = [&](const auto& other) { return other.parameter.is(layout_[i].parameter); };
      const auto found = std::ranges::find_if(old, same);
      if (found != old.end() && owns(i)) visit(found - old.begin(), i);
    }
  };
  if (previous.layout_.is_sharded()) previous.ranks_->all_reduce(previous.steps_, ReduceBy::max);
  for_each_kept([&](int64_t old, size_t i) {
    transfer(views::select(previous.steps_, 0, old),
             views::select(steps_, 0, static_cast<int64_t>(i)));
  });
  for (size_t m = 0; m < moments_.size() && moments_[m].defined(); ++m) {
    const Tensor whole = previous.whole_of(previous.moments_[m]);
    for_each_kept([&](int64_t old, size_t i) {
      const Tensor rows = layout_.rows(moments_[m], i, own_);
      const Tensor all = previous.layout_.view(whole, old);
      transfer(
          rows.dim() == 0 ? all : views::narrow(all, 0, layout_.first_row(i, own_), rows.size(0)),
          rows);
    });
  }
}

bool Optimizer::FlatState::owns(size_t parameter) const {
  return !layout_.is_sharded() || !layout_[parameter].span.within(own_).empty();
}

Tensor Optimizer::FlatState::own_gradient(size_t parameter) {
  return layout_.rows(gradients_.shard(), parameter, own_);
}

StateDict Optimizer::FlatState::state_of(size_t parameter,
                                         const std::vector<std::string>& moment_names) const {
  if (!owns(parameter)) return {};
  StateDict state{{"step", views::select(steps_, 0, static_cast<int64_t>(parameter))}};
  for (size_t i = 0; i < moment_names.size(); ++i) {
    if (!moment_names[i].empty())
      state[moment_names[i]] = layout_.rows(moments_.at(i), parameter, own_);
  }
  if (layout_.is_sharded()) state["first_row"] = tensor({layout_.first_row(parameter, own_)}, {});
  return state;
}

void Optimizer::FlatState::apply(
    const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
    const std::function<kernels::ParameterUpdate(size_t)>& update_for) {
  const Device device = weights_.whole().device();
  if (scaling.scale.defined()) {
    require(scaling.scale.device() == device,
            "optimizer: the parameters are on {}, and the loss scaler on {}", device,
            scaling.scale.device());
  }
  if (scaling.scale.defined() ? ranks_->world_size() > 1
                              : guard.loss.defined() && layout_.is_sharded())
    spread_overflow();
  weights_.read_shared([this](size_t i) { return gradients_.has(i); });
  struct Part {
    FlatLayout::Place place;
    bool has_gradient;
  };
  std::vector<Part> parts;
  int64_t last = 0;
  for (size_t i = 0; i < layout_.places().size(); ++i) {
    if (!owns(i) && (parts.empty() || layout_[i].span.begin >= own_.end)) continue;
    parts.push_back({layout_[i], gradients_.has(i)});
    last = static_cast<int64_t>(i);
  }
  const int64_t count = std::ssize(parts);
  const auto fill = [parts = std::move(parts), own = own_, update_for](const Tensor& bytes) {
    auto* update = static_cast<kernels::ParameterUpdate*>(bytes.mutable_raw_data());
    for (const auto& [place, has_gradient] : parts) {
      *update = has_gradient ? update_for(place.group) : kernels::ParameterUpdate{};
      update->offset = place.span.within(own).begin - own.begin;
      update++->count = place.span.within(own).size();
      // The kernel writes through the flat buffer, which the parameter's own storage would not
      // notice.
      if (has_gradient) place.parameter.mutable_raw_data();
    }
  };
  if (count > 0) {
    launch(device, kernels::OptimizerStep{
                       uploaded(device, DType::uint8, {count * update_bytes}, fill),
                       views::narrow(steps_, 0, last + 1 - count, count), own_.of(weights_.whole()),
                       gradients_.shard(), moments_[0], moments_[1], moments_[2], scaling, guard});
  }
  if (layout_.is_sharded()) tell_idle_ranks({scaling.scale, scaling.counts, guard.halt});
}

/// The kernel looks for an overflow in its own shard, so one on any rank must be in all.
void Optimizer::FlatState::spread_overflow() {
  const NoGrad no_grad;
  const Tensor& held = gradients_.held();
  gradients_.clear_stale();
  const Tensor zero_or_nan = sum(held * 0);
  ranks_->all_reduce(zero_or_nan);
  // In one element that the next gradients replace, as those in the gaps are never.
  for (size_t i = 0; i < layout_.places().size(); ++i) {
    const FlatSpan part = layout_[i].span.within(own_);
    if (part.empty() || !gradients_.has(i)) continue;
    return FlatSpan{part.begin, part.begin + 1}.of(gradients_.shard(), own_.begin) += zero_or_nan;
  }
}

bool Optimizer::FlatState::is_idle(int rank) const {
  for (size_t i = 0; i < layout_.places().size(); ++i) {
    if (gradients_.has(i) && !layout_[i].span.within(layout_.shard_of(rank)).empty()) return false;
  }
  return true;
}

/// A rank with nothing to update has seen no overflow.
void Optimizer::FlatState::tell_idle_ranks(const std::vector<Tensor>& verdicts) const {
  std::vector<int> busy;
  for (int rank = 0; rank < ranks_->world_size(); ++rank) {
    if (!is_idle(rank)) busy.push_back(rank);
  }
  if (std::ssize(busy) == ranks_->world_size()) return;
  for (const Tensor& verdict : verdicts) {
    if (verdict.defined()) ranks_->broadcast(verdict, busy.empty() ? 0 : busy.front());
  }
}

void Optimizer::FlatState::share_weights() const {
  if (layout_.is_sharded()) {
    layout_.complete(weights_.whole(), *ranks_);
    for (size_t i = 0; i < layout_.places().size(); ++i) {
      if (gradients_.has(i)) layout_[i].parameter.mutable_raw_data();
    }
  }
  weights_.write_shared([this](size_t i) { return gradients_.has(i); });
}

}  // namespace stretto::optim
