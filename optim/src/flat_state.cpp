#include "optim/flat_state.h"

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

FlatState::FlatState(const std::vector<ParameterGroup>& groups)
    : layout_(groups),
      weights_(layout_),
      steps_(zeros({std::ssize(layout_.places())}, {DType::int64, weights_.whole().device()})) {}

void FlatState::allocate(int moment_count, const FlatState* previous) {
  gradients_ = make_gradients();
  for (int i = 0; i < moment_count; ++i)
    moments_.at(i) = zeros({own().size()}, options_of(weights_.whole()));
  if (previous != nullptr) carry_over(*previous);
}

std::unique_ptr<FlatGradients> FlatState::make_gradients() const {
  return std::make_unique<FlatGradients>(layout_, zeros_like(weights_.whole()));
}

void FlatState::carry_over(const FlatState& previous) {
  const auto for_each_kept = [&](const auto& visit) {
    const std::vector<FlatLayout::Place>& old = previous.layout_.places();
    for (size_t i = 0; i < layout_.places().size(); ++i) {
      const auto same = [&](const auto& other) { return other.parameter.is(layout_[i].parameter); };
      const auto found = std::ranges::find_if(old, same);
      if (found != old.end() && owns(i)) visit(found - old.begin(), i);
    }
  };
  const Tensor previous_steps = previous.all_steps();
  for_each_kept([&](int64_t old, size_t i) {
    transfer(views::select(previous_steps, 0, old),
             views::select(steps_, 0, static_cast<int64_t>(i)));
  });
  for (size_t m = 0; m < moments_.size() && moments_[m].defined(); ++m) {
    const Tensor whole = previous.all_moments(previous.moments_[m]);
    for_each_kept([&](int64_t old, size_t i) {
      const Tensor rows = layout_.rows(moments_[m], i, own());
      const Tensor all = previous.layout_.view(whole, old);
      transfer(
          rows.dim() == 0 ? all : views::narrow(all, 0, layout_.first_row(i, own()), rows.size(0)),
          rows);
    });
  }
}

bool FlatState::owns(size_t parameter) const {
  return !is_sharded() || !layout_[parameter].span.within(own()).empty();
}

Tensor FlatState::own_gradients() const {
  const Tensor& held = gradients_->held();
  return gradients_->is_whole() ? own().of(held) : held;
}

Tensor FlatState::own_gradient(size_t parameter) const {
  return layout_.rows(own_gradients(), parameter, own());
}

StateDict FlatState::state_of(size_t parameter,
                              const std::vector<std::string>& moment_names) const {
  if (!owns(parameter)) return {};
  StateDict state{{"step", views::select(steps_, 0, static_cast<int64_t>(parameter))}};
  for (size_t i = 0; i < moment_names.size(); ++i) {
    if (!moment_names[i].empty())
      state[moment_names[i]] = layout_.rows(moments_.at(i), parameter, own());
  }
  if (is_sharded()) state["first_row"] = tensor({layout_.first_row(parameter, own())}, {});
  return state;
}

void FlatState::apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
                      const Tensor& narrow_weights,
                      const std::function<kernels::ParameterUpdate(size_t)>& update_for) {
  const Device device = weights_.whole().device();
  if (scaling.scale.defined()) {
    require(scaling.scale.device() == device,
            "optimizer: the parameters are on {}, and the loss scaler on {}", device,
            scaling.scale.device());
  }
  const FlatSpan span = own();
  weights_.read_shared([this](size_t i) { return gradients_->has(i); });
  struct Part {
    FlatLayout::Place place;
    bool has_gradient;
    kernels::FilterOrder narrow_order;
  };
  std::vector<Part> parts;
  int64_t last = 0;
  for (size_t i = 0; i < layout_.places().size(); ++i) {
    if (!owns(i) && (parts.empty() || layout_[i].span.begin >= span.end)) continue;
    parts.push_back(
        {layout_[i], gradients_->has(i),
         narrow_weights.defined() ? weights_.narrow()->order(i) : kernels::FilterOrder()});
    last = static_cast<int64_t>(i);
  }
  const int64_t count = std::ssize(parts);
  const auto fill = [parts = std::move(parts), own = span, update_for](const Tensor& bytes) {
    auto* update = static_cast<kernels::ParameterUpdate*>(bytes.mutable_raw_data());
    for (const auto& [place, has_gradient, narrow_order] : parts) {
      *update = has_gradient ? update_for(place.group) : kernels::ParameterUpdate{};
      update->narrow_order = narrow_order;
      update->offset = place.span.within(own).begin - own.begin;
      update++->count = place.span.within(own).size();
      // The kernel writes through the flat buffer, which the parameter's own storage would not
      // notice.
      if (has_gradient) place.parameter.mutable_raw_data();
    }
  };
  if (count > 0) {
    launch(device,
           kernels::OptimizerStep{uploaded(device, DType::uint8, {count * update_bytes}, fill),
                                  views::narrow(steps_, 0, last + 1 - count, count),
                                  span.of(weights_.whole()), own_gradients(), moments_[0],
                                  moments_[1], moments_[2], scaling, guard, narrow_weights});
  }
}

void FlatState::publish_weights() const {
  weights_.write_shared([this](size_t i) { return gradients_->has(i); });
}

}  // namespace stretto::optim
