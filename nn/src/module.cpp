#include "stretto/nn/module.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "core/type_name.h"
#include "nn/parameter_listener.h"
#include "skip_init.h"
#include "stretto/autograd/checkpointing.h"
#include "stretto/autograd/conversion.h"

namespace stretto::nn {
namespace {

std::string joined(const std::string& prefix, const std::string& name) {
  return prefix.empty() || name.empty() ? prefix + name : prefix + "." + name;
}

Named<Tensor> without_repeats(const Named<Tensor>& all) {
  Named<Tensor> unique;
  for (const auto& entry : all) {
    const auto is_same = [&](const auto& seen) { return seen.second.is(entry.second); };
    if (std::ranges::none_of(unique, is_same)) unique.push_back(entry);
  }
  return unique;
}

}  // namespace

const ModulePtr& Child::get() const {
  require(slot_ != nullptr, "a child module was used before add_module had set it");
  return *slot_;
}

Tensor Child::operator()(const Tensor& x) const { return (*get())(x); }

void Child::replace(ModulePtr module) const {
  require(module != nullptr, "a module cannot be replaced by null");
  const ModulePtr old = get();
  module->train(old->is_training());
  const auto is_old = [&](const auto& entry) { return entry.second == old; };
  if (old->has_hooks() && module != old && std::ranges::none_of(module->named_modules(), is_old)) {
    for (const auto& hook : old->hooks_) {
      if (std::ranges::count(module->hooks_, hook) == 0) module->hooks_.push_back(hook);
    }
  }
  *slot_ = std::move(module);
}

void Child::fail_for_type(const std::type_info& expected) const {
  const Module& module = **this;
  fail("a parent needs its child to be a {}, but it is a {}; surgery may have replaced it",
       type_name(expected), type_name(typeid(module)));
}

Tensor Module::operator()(const Tensor& x) {
  if (!is_checkpointed_) return call(*this, x);
  const auto once = [this](const Tensor& y) { return forward(y); };
  return call_as(*this, [&](const Tensor& y) { return checkpoint(once, y); }, x);
}

Tensor Module::forward(const Tensor& /*x*/) {
  fail(
      "{} does not define forward(const Tensor&); to call a forward with another signature, use "
      "nn::ChildOf or nn::call",
      type_name(typeid(*this)));
}

void Module::collect(Named<Tensor> Module::* list, const std::string& prefix,
                     Named<Tensor>& found) const {
  for (const auto& [name, value] : this->*list) found.emplace_back(joined(prefix, name), value);
  for (const auto& [name, child] : children_) child->collect(list, joined(prefix, name), found);
}

void Module::collect_modules(const std::string& prefix, Named<ModulePtr>& found) const {
  for (const auto& [name, child] : children_) {
    if (std::ranges::count(found, child.get(), &Named<ModulePtr>::value_type::second) > 0) continue;
    found.emplace_back(joined(prefix, name), child.get());
    child->collect_modules(joined(prefix, name), found);
  }
}

Named<Tensor> Module::all_tensors() const {
  Named<Tensor> found;
  collect(&Module::parameters_, "", found);
  collect(&Module::buffers_, "", found);
  return found;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> values;
  for (const auto& [name, value] : named_parameters()) values.push_back(value);
  return values;
}

Named<Tensor> Module::named_parameters() const {
  Named<Tensor> found;
  collect(&Module::parameters_, "", found);
  return without_repeats(found);
}

Named<Tensor> Module::named_buffers() const {
  Named<Tensor> found;
  collect(&Module::buffers_, "", found);
  return without_repeats(found);
}

Named<ModulePtr> Module::named_modules() const {
  Named<ModulePtr> found;
  collect_modules("", found);
  return found;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, value] : all_tensors()) {
    require(state.emplace(name, value.detach()).second, "two tensors are both named {}",
            in_quotes(name));
  }
  return state;
}

void Module::train(bool training) {
  training_ = training;
  for (const auto& [name, child] : children_) child->train(training);
}

ModeScope::ModeScope(Module& root) : root_(root), root_was_training_(root.is_training()) {
  for (const auto& [name, module] : root.named_modules())
    modes_.emplace_back(module, module->is_training());
}

ModeScope::~ModeScope() {
  if (root_.is_training() != root_was_training_) root_.train(root_was_training_);
  for (const auto& [module, was_training] : modes_) {  // Parents come first.
    if (module->is_training() != was_training) module->train(was_training);
  }
}

void Module::to(Device device) const {
  for (const auto& [name, value] : all_tensors()) {
    value.set_data(stretto::to(value.detach(), device));
  }
}

void Module::to(DType dtype) const {
  require(is_floating(dtype), "a module cannot be converted to {}", dtype);
  for (const auto& [name, value] : all_tensors()) {
    if (is_floating(value.dtype())) value.set_data(stretto::to(value.detach(), dtype));
  }
}

Tensor Module::to(const Tensor& x, Device device) { return stretto::to(x, device); }
Tensor Module::to(const Tensor& x, DType dtype) { return stretto::to(x, dtype); }

void Module::set_compiled(bool compiled) {
  compile_warnings_ = compiled ? stretto::detail::new_compile_warnings() : nullptr;
  note_change();
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.clear_grad();
}

void Module::check_name(const std::string& name) const {
  const auto has = [&](const auto& list) {
    return std::ranges::any_of(list, [&](const auto& entry) { return entry.first == name; });
  };
  require(!has(parameters_) && !has(buffers_) && !has(children_),
          "the module already has something named {}", in_quotes(name));
}

Tensor Module::add_parameter(const std::string& name, const Tensor& value) {
  check_name(name);
  if (!value.defined()) return value;
  parameters_.emplace_back(name, placed_for_loading(value).set_requires_grad());
  if (ParameterListener::current != nullptr) ParameterListener::current->hear(value);
  return value;
}

Tensor Module::add_buffer(const std::string& name, const Tensor& value) {
  check_name(name);
  if (value.defined()) buffers_.emplace_back(name, placed_for_loading(value));
  return value;
}

Child Module::add_module(const std::string& name, ModulePtr module) {
  if (!name.empty()) check_name(name);
  require(module != nullptr, "the module to be added as {} is null", in_quotes(name));
  Child child;
  child.slot_ = std::make_shared<ModulePtr>(std::move(module));
  children_.emplace_back(name, child);
  return child;
}

}  // namespace stretto::nn
