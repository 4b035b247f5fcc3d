#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "stretto/core/safetensors.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

class Module;
using ModulePtr = std::shared_ptr<Module>;

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// Texts by their paths, as docs/checkpoints.md lists them.
using Metadata = std::map<std::string, std::string>;

/// A parent's handle to one of its children. It follows the child when surgery replaces it.
class Child {
 public:
  Child() = default;

  explicit operator bool() const { return slot_ != nullptr; }
  const ModulePtr& get() const;
  Module& operator*() const { return *get(); }
  Module* operator->() const { return get().get(); }
  Tensor operator()(const Tensor& x) const;

  void replace(ModulePtr module) const;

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
///       nn::Child hidden_ = add_module("hidden", nn::linear({.in_features = 784, .out_features =
///       64})); nn::Child out_ = add_module("out", nn::linear({.in_features = 64, .out_features =
///       10}));
///     };
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// A module that takes other arguments declares a `forward` of its own, and leaves this one.
  virtual Tensor forward(const Tensor& x);
  Tensor operator()(const Tensor& x);

  // These cover the whole tree, in the order of definition, and list what is shared once.
  std::vector<Tensor> parameters() const;
  Named<Tensor> named_parameters() const;
  Named<Tensor> named_buffers() const;
  /// Every module below this one.
  Named<ModulePtr> named_modules() const;

  const Named<Child>& children() const { return children_; }

  /// Views of the parameters and buffers, under every name that they have.
  StateDict state_dict() const;
  /// Weights pass through this as they are loaded, perhaps twice. A model overrides it to rename or
  /// drop what other programs' files have.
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

  /// Declares that this module's own code may run in a Graph: for given shapes and mode it always
  /// launches the same work, and it reads nothing from the device. Children declare for themselves,
  /// and so does a subclass if the call is in a constructor.
  void allow_capture() { capturable_as_ = &typeid(*this); }
  bool allows_capture() const {
    return capturable_as_ != nullptr && *capturable_as_ == typeid(*this);
  }

 protected:
  // The two above would otherwise hide the operations of their name from a subclass.
  static Tensor to(const Tensor& x, Device device);
  static Tensor to(const Tensor& x, DType dtype);

  /// `value` becomes trainable. An undefined one is skipped.
  Tensor add_parameter(const std::string& name, const Tensor& value);
  /// State that is saved and moved with the module, but not trained.
  Tensor add_buffer(const std::string& name, const Tensor& value);
  /// With an empty name, the child's parameters appear as this module's own.
  Child add_module(const std::string& name, ModulePtr module);

 private:
  void check_name(const std::string& name) const;
  void collect(Named<Tensor> Module::* list, const std::string& prefix, Named<Tensor>& found) const;
  void collect_modules(const std::string& prefix, Named<ModulePtr>& found) const;
  Named<Tensor> all_tensors() const;

  Named<Tensor> parameters_;
  Named<Tensor> buffers_;
  Named<Child> children_;
  mutable Metadata metadata_;  // Like the weights, it can be changed through a const module.
  bool training_ = true;
  const std::type_info* capturable_as_ = nullptr;
};

/// Notes the mode of each module in a tree, and gives it back at the end of the scope.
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

#pragma GCC visibility pop
