#include "tape/hooks.h"

#include <algorithm>

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "tape/leaf.h"
#include "tape/node.h"

namespace stretto {

// The list is a copy, because a hook may register another.
Tensor run_hooks(GradientHooks hooks, Tensor gradient) {  // NOLINT(*-unnecessary-value-param)
  for (const auto& hook : hooks) {
    const GradientHook call = *hook;  // It may remove itself.
    const Tensor replacement = call ? call(gradient) : Tensor();
    if (!replacement.defined()) continue;
    require(
        spec_of(replacement) == spec_of(gradient),
        "a hook was given a {} gradient of shape {} on {}, and returned a {} one of shape {} on {}",
        gradient.dtype(), gradient.shape(), gradient.device(), replacement.dtype(),
        replacement.shape(), replacement.device());
    gradient = replacement;
  }
  return gradient;
}

GradientHookHandle Tensor::register_hook(GradientHook hook) const {
  require(requires_grad(), "register_hook: this {} tensor of shape {} has no gradient", dtype(),
          shape());
  const Edge edge = edge_to(*this);
  GradientHooks& hooks = edge.target->is_leaf() ? as_leaf(*edge.target).hooks
                                                : as_node(*edge.target).watchers(edge.output).hooks;
  std::erase_if(hooks, [](const auto& other) { return !*other; });
  GradientHookHandle handle;
  // Shared, so that the copy which run_hooks calls has the hook's own state.
  const auto shared = std::make_shared<GradientHook>(std::move(hook));
  handle.hook_ = hooks.emplace_back(std::make_shared<GradientHook>(
      [shared](const Tensor& gradient) { return (*shared)(gradient); }));
  return handle;
}

bool has_gradient_hooks(const Tensor& leaf) {
  const std::shared_ptr<TapeVertex>& vertex = TapeLink::of(leaf).vertex;
  return vertex && vertex->is_leaf() &&
         std::ranges::any_of(as_leaf(*vertex).hooks,
                             [](const auto& hook) { return *hook != nullptr; });
}

void GradientHookHandle::remove() const {
  if (const auto hook = hook_.lock()) *hook = nullptr;
}

void Tensor::retain_grad() const {
  require(requires_grad(), "retain_grad: this {} tensor of shape {} has no gradient", dtype(),
          shape());
  const Edge edge = edge_to(*this);
  if (!edge.target->is_leaf()) as_node(*edge.target).watchers(edge.output).retains_grad = true;
}

}  // namespace stretto
