#pragma once

#include <concepts>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "stretto/core/safetensors.h"
#include "stretto/core/tensor.h"
#include "stretto/nn/hooks.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

class Module;
using ModulePtr = std::shared_ptr<Module>;

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// Texts by their paths, as docs/checkpoints.md lists them.
using Metadata = std::map<std::string, std::string>;

/// A parent's handle to a child that maps one tensor to another; `ChildOf` is for any other. It
/// follows the child when surgery replaces it.
class Child {
 public:
  Child() = default;

  explicit operator bool() const { return slot_ != nullptr; }
  const ModulePtr& get() const;
  Module& operator*() const { return *get(); }
  Module* operator->() const { return get().get(); }
  Tensor operator()(const Tensor& x) const;

  /// The new module takes over the old one's mode, and its hooks too unless it wraps the old one.
  void replace(ModulePtr module) const;

 protected:
  [[noreturn]] void fail_for_type(const std::type_info& expected) const;

 private:
  friend class Module;

  std::shared_ptr<ModulePtr> slot_;
};

/// A part of a network: parameters, buffers and child modules, named as PyTorch names them.
///
///     class Mlp : public nn::Module {
///      public:
///       Tensor forward(const Tensor& x) override { return out_(relu(hidden_(x))); }
///
///      private:
///       nn::Child hidden_ = add_module("hidden", nn::linear({784, 64}));
///       nn::Child out_ = add_module("out", nn::linear({64, 10}));
///     };
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// A module with other arguments or results declares a `forward` of its own, which `ChildOf` and
  /// `nn::call` find. If that takes one tensor and returns something else, C++ needs it `const`.
  virtual Tensor forward(const Tensor& x);
  /// Runs `forward` with the module's hooks.
  Tensor operator()(const Tensor& x);

  // Hooks run before and after each call, in the order of registration. A layer that has one is not
  // fused with its neighbours. Do not add or remove one while another thread calls the module.
  HookHandle register_forward_pre_hook(ForwardPreHook hook);
  HookHandle register_forward_hook(ForwardHook hook);
  bool has_hooks() const;

  // These cover the whole tree, in the order of definition, and list what is shared once.
  std::vector<Tensor> parameters() const;
  Named<Tensor> named_parameters() const;
  Named<Tensor> named_buffers() const;
  /// Every module below this one.
  Named<ModulePtr> named_modules() const;

  const Named<Child>& children() const { return children_; }

  /// Views of the parameters and buffers, under every name that they have.
  StateDict state_dict() const;
  /// A model overrides this to rename or drop tensors in other programs' files. Loading may apply
  /// it twice.
  virtual StateDict adapt_weights(StateDict weights) const { return weights; }

  /// Throws a UsageError if the folder's config.json describes a model that takes the same weights,
  /// but computes something else.
  virtual void check_config(const std::filesystem::path& /*folder*/) const {}
  /// What is saved and loaded with the weights: the names of the classes, and the surgery.
  Metadata& metadata() const { return metadata_; }

  /// Sets the mode of the whole tree. Override it to keep a part in evaluation mode.
  virtual void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  // Handles to parameters stay valid. A type applies to floating-point tensors only.
  void to(Device device) const;
  void to(DType dtype) const;

  void zero_grad() const;

  /// Whether each call of the module, with its children and hooks, runs as under `compile`.
  void set_compiled(bool compiled);
  bool is_compiled() const { return compile_warnings_ != nullptr; }
  /// Whether a call with one tensor runs `forward` within a `checkpoint`, to save memory.
  void set_checkpointed(bool checkpointed) {
    if (std::exchange(is_checkpointed_, checkpointed) != checkpointed) note_change();
  }
  bool is_checkpointed() const { return is_checkpointed_; }

  /// Declares that this module's own code may run in a Graph: for given shapes and mode it always
  /// launches the same work, and it reads nothing from the device. Children declare for themselves,
  /// and so does a subclass if the call is in a constructor.
  void allow_capture() { capturable_as_ = &typeid(*this); }
  bool allows_capture() const {
    return capturable_as_ != nullptr && *capturable_as_ == typeid(*this);
  }

  /// It rises with each `note_change`.
  int64_t revision() const { return revision_; }

 protected:
  /// Says that a setting has changed what `forward` launches, so that a trainer captures it again.
  void note_change() { ++revision_; }

  // The members `to` would otherwise hide the operations of their name from a subclass.
  static Tensor to(const Tensor& x, Device device);
  static Tensor to(const Tensor& x, DType dtype);

  /// `value` becomes trainable. An undefined one is skipped.
  Tensor add_parameter(const std::string& name, const Tensor& value);
  /// State that is saved and moved with the module, but not trained.
  Tensor add_buffer(const std::string& name, const Tensor& value);
  /// With an empty name, the child's parameters appear as this module's own.
  Child add_module(const std::string& name, ModulePtr module);

 private:
  friend class Child;
  friend class detail::Call;

  HookHandle add_hook(detail::Hook hook);
  void check_name(const std::string& name) const;
  void collect(Named<Tensor> Module::* list, const std::string& prefix, Named<Tensor>& found) const;
  void collect_modules(const std::string& prefix, Named<ModulePtr>& found) const;
  Named<Tensor> all_tensors() const;

  Named<Tensor> parameters_;
  Named<Tensor> buffers_;
  Named<Child> children_;
  std::vector<std::shared_ptr<detail::Hook>> hooks_;
  std::shared_ptr<stretto::detail::CompileWarnings> compile_warnings_;
  mutable Metadata metadata_;  // Like the weights, it can be changed through a const module.
  bool training_ = true;
  bool is_checkpointed_ = false;
  const std::type_info* capturable_as_ = nullptr;
  int64_t revision_ = 0;
};

/// Runs `function(arguments...)` as a call of `module`, with its hooks. It is for a method other
/// than `forward`, and for a wrapper that computes a layer's result itself.
template <class Function, class... Arguments>
auto call_as(Module& module, const Function& function, Arguments&&... arguments) {
  detail::Call call(module);
  if (!module.has_hooks()) return function(std::forward<Arguments>(arguments)...);
  return detail::call_with_hooks(call, function, std::index_sequence_for<Arguments...>(),
                                 std::forward<Arguments>(arguments)...);
}

namespace detail {

/// Such a `forward` is preferred, or else a `using Module::forward` beside it would win.
template <class Type, class... Arguments>
concept HasConstForward = sizeof...(Arguments) == 1 && requires(const Type& module) {
  module.forward(std::declval<Arguments>()...);
};

}  // namespace detail

/// Runs `module.forward(arguments...)`, whatever its signature, with the module's hooks.
template <class Type, class... Arguments>
auto call(Type& module, Arguments&&... arguments) {
  using Self = std::conditional_t<detail::HasConstForward<Type, Arguments...>, const Type, Type>;
  const auto forward = [&module]<class... Given>(Given&&... given)
      -> decltype(std::declval<Self&>().forward(std::forward<Given>(given)...)) {
    return static_cast<Self&>(module).forward(std::forward<Given>(given)...);
  };
  return call_as(module, forward, std::forward<Arguments>(arguments)...);
}

/// A parent's handle to a child of a known class, with any `forward`.
///
///     nn::ChildOf<Cell> cell_ = add_module("cell", std::make_shared<Cell>());
///     auto [output, state] = cell_(x, previous_state);
///
/// Surgery may replace the child with any `Type`. If it maps one tensor to another, calls also
/// follow a replacement of another class, though `->` is then an error.
template <class Type>
class ChildOf : public Child {
 public:
  ChildOf() = default;
  ChildOf(const Child& child) : Child(child) {
    if (child && find() == nullptr) fail_for_type(typeid(Type));
  }

  Type& operator*() const {
    Type* module = find();
    if (module == nullptr) fail_for_type(typeid(Type));
    return *module;
  }
  Type* operator->() const { return &**this; }

  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    using Result = decltype(nn::call(**this, std::forward<Arguments>(arguments)...));
    Type* module = find();
    if (module != nullptr) return nn::call(*module, std::forward<Arguments>(arguments)...);
    if constexpr (std::is_same_v<Result, Tensor> &&
                  std::is_invocable_v<const Child&, Arguments...>) {
      return Child::operator()(std::forward<Arguments>(arguments)...);
    }
    fail_for_type(typeid(Type));
  }

 private:
  Type* find() const { return dynamic_cast<Type*>(get().get()); }
};

/// Records the mode of each module in a tree, and restores it at the end of the scope.
class ModeScope {
 public:
  explicit ModeScope(Module& root);
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope();

 private:
  Module& root_;
  bool root_was_training_;
  std::vector<std::pair<ModulePtr, bool>> modes_;
};

}  // namespace stretto::nn

namespace stretto {

/// Has every call of the module run as a compiled function does. It returns the same module.
template <std::derived_from<nn::Module> Type>
std::shared_ptr<Type> compile(std::shared_ptr<Type> module) {
  module->set_compiled(true);
  return module;
}

}  // namespace stretto

#pragma GCC visibility pop
