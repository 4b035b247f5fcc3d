#include "stretto/nn/hooks.h"

#include <algorithm>

#include "core/check.h"
#include "core/profiling.h"
#include "stretto/nn/module.h"

namespace stretto::nn {
namespace {

std::vector<Tensor> values_at(const std::vector<Tensor*>& places) {
  std::vector<Tensor> values;
  values.reserve(places.size());
  for (const Tensor* place : places) values.push_back(*place);
  return values;
}

void store_at(const std::vector<Tensor*>& places, const std::vector<Tensor>& values) {
  for (size_t i = 0; i < places.size(); ++i) *places[i] = values[i];
}

}  // namespace

void HookHandle::remove() const {
  if (const auto hook = hook_.lock()) hook->is_removed = true;
}

HookHandle Module::register_forward_pre_hook(ForwardPreHook hook) {
  require<UsageError>(hook != nullptr, "register_forward_pre_hook: the hook is empty");
  return add_hook({.before = std::move(hook)});
}

HookHandle Module::register_forward_hook(ForwardHook hook) {
  require<UsageError>(hook != nullptr, "register_forward_hook: the hook is empty");
  return add_hook({.after = std::move(hook)});
}

HookHandle Module::add_hook(detail::Hook hook) {
  std::erase_if(hooks_, [](const auto& old) { return old->is_removed; });
  HookHandle handle;
  handle.hook_ = hooks_.emplace_back(std::make_shared<detail::Hook>(std::move(hook)));
  return handle;
}

bool Module::has_hooks() const {
  return std::ranges::any_of(hooks_, [](const auto& hook) { return !hook->is_removed; });
}

namespace detail {

Call::Call(Module& module)
    : module_(module),
      outer_module_(std::exchange(running_module, &module)),
      compiled_(module.compile_warnings_.get(), module.is_compiled()) {}

Call::~Call() noexcept(false) { running_module = outer_module_; }

// Both loops go over a copy of the list, because a hook may register another.

void Call::run_pre_hooks(const std::vector<Tensor*>& inputs) {
  inputs_ = values_at(inputs);
  for (const auto& hook : std::vector(module_.hooks_)) {
    if (hook->before && !hook->is_removed) hook->before(module_, inputs_);
  }
  store_at(inputs, inputs_);
}

void Call::run_hooks(const std::vector<Tensor*>& outputs) {
  std::vector<Tensor> values = values_at(outputs);
  for (const auto& hook : std::vector(module_.hooks_)) {
    if (hook->after && !hook->is_removed) hook->after(module_, inputs_, values);
  }
  store_at(outputs, values);
}

}  // namespace detail
}  // namespace stretto::nn
