#include "flat_state.h"

#include <algorithm>

#include "stretto/autograd/in_place.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"
#include "support/check.h"
#include "support/views.h"

namespace stretto::optim {
namespace {

constexpr int64_t alignment_bytes = 256;  // What GPU libraries assume of a matrix.
constexpr auto update_bytes = static_cast<int64_t>(sizeof(kernels::ParameterUpdate));

/// The parameter keeps a storage of its own, so its views follow it and its changes count apart.
void move_into(const Tensor& parameter, const Tensor& place) {
  transfer(parameter, place);
  const int64_t bytes = parameter.numel() * size_of(parameter.dtype());
  const auto keep_block_alive = [block = place.storage()](void*) {};
  if (parameter.storage()->bytes() == bytes && views::is_dense(parameter)) {
    parameter.storage()->relocate(place.mutable_raw_data(), keep_block_alive);
    return;
  }
  // Part of a larger tensor, which cannot come along.
  const auto storage = std::make_shared<Storage>(place.mutable_raw_data(), bytes, keep_block_alive,
                                                 place.device(), place.storage()->backend());
  parameter.set_data({storage, place.dtype(), place.shape(), place.strides()});
}

}  // namespace

Optimizer::FlatState::FlatState(const std::vector<Tensor>& parameters, int moment_count,
                                const FlatState* previous) {
  const TensorOptions options = options_of(parameters.front());
  int64_t total = 0;
  for (const Tensor& parameter : parameters) {
    require(parameter.dtype() == options.dtype && parameter.device() == options.device,
            "optimizer: one parameter is {} on {}, and another {} on {}", options.dtype,
            options.device, parameter.dtype(), parameter.device());
    places_.push_back({parameter, views::dense_strides(parameter), total});
    total += round_up(parameter.numel(), alignment_bytes / size_of(options.dtype));
  }
  weights_ = zeros({total}, options);
  gradients_ = zeros({total}, options);
  for (int i = 0; i < moment_count; ++i) moments_.at(i) = zeros({total}, options);
  steps_ = zeros({std::ssize(places_)}, {.dtype = DType::int64, .device = options.device});

  for (size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    move_into(place.parameter, view(weights_, place));
    place_grad(place.parameter, view(gradients_, place));
    if (previous != nullptr) carry_over(*previous, i);
  }
}

Tensor Optimizer::FlatState::view(const Tensor& buffer, const Place& place) {
  return views::restride(buffer, place.parameter.shape(), place.strides, place.offset);
}

void Optimizer::FlatState::carry_over(const FlatState& previous, size_t index) const {
  const Place& place = places_[index];
  const auto old = std::ranges::find_if(
      previous.places_, [&](const Place& other) { return other.parameter.is(place.parameter); });
  if (old == previous.places_.end()) return;
  transfer(views::select(previous.steps_, 0, old - previous.places_.begin()),
           views::select(steps_, 0, static_cast<int64_t>(index)));
  for (size_t i = 0; i < moments_.size(); ++i) {
    if (moments_[i].defined()) transfer(view(previous.moments_[i], *old), view(moments_[i], place));
  }
}

void Optimizer::FlatState::clear_stale_gradients() const {
  for (const Place& place : places_) {
    if (!place.parameter.grad().defined()) fill_(view(gradients_, place), 0);
  }
}

StateDict Optimizer::FlatState::state_of(size_t parameter,
                                         const std::vector<std::string>& moment_names) const {
  StateDict state{{"step", views::select(steps_, 0, static_cast<int64_t>(parameter))}};
  for (size_t i = 0; i < moment_names.size(); ++i) {
    if (!moment_names[i].empty()) state[moment_names[i]] = view(moments_.at(i), places_[parameter]);
  }
  return state;
}

bool Optimizer::FlatState::holds(const std::vector<Tensor>& parameters) const {
  return std::ranges::equal(parameters, places_, [&](const Tensor& parameter, const Place& place) {
    return parameter.is(place.parameter) &&
           parameter.raw_data() ==
               weights_.storage()->data() + place.offset * size_of(weights_.dtype());
  });
}

void Optimizer::FlatState::apply(
    const kernels::LossScaling& scaling,
    const std::function<kernels::ParameterUpdate(size_t)>& update_for) const {
  const Device device = weights_.device();
  if (scaling.scale.defined()) {
    require(scaling.scale.device() == device,
            "optimizer: the parameters are on {}, and the loss scaler on {}", device,
            scaling.scale.device());
  }
  std::vector<bool> has_gradient;
  has_gradient.reserve(places_.size());
  for (const Place& place : places_) has_gradient.push_back(place.parameter.grad().defined());
  const auto fill = [places = places_, has_gradient, update_for](const Tensor& bytes) {
    auto* updates = static_cast<kernels::ParameterUpdate*>(bytes.mutable_raw_data());
    for (size_t i = 0; i < places.size(); ++i) {
      updates[i] = has_gradient[i] ? update_for(i) : kernels::ParameterUpdate{};
      updates[i].offset = places[i].offset;
      updates[i].count = places[i].parameter.numel();
      // The kernel writes through the flat buffer, which the parameter's own storage would not
      // notice.
      if (has_gradient[i]) places[i].parameter.mutable_raw_data();
    }
  };
  const Tensor updates = uploaded(device, DType::uint8, {std::ssize(places_) * update_bytes}, fill);
  launch(device, kernels::OptimizerStep{updates, steps_, weights_, gradients_, moments_[0],
                                        moments_[1], moments_[2], scaling});
}

}  // namespace stretto::optim
