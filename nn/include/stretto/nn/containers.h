#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// Runs layers in order, adding `residual`, if there is one, before the last. Each run of plain
/// Conv2d, BatchNorm and ReLU, through Sequentials and residual blocks too, becomes one
/// `conv_chain`. Anything else, and any module with a hook, is simply called.
Tensor run_layers(const std::vector<Child>& layers, const Tensor& x, const Tensor& residual = {});

/// Its children are named 0, 1, 2, ...
class Sequential : public Module {
 public:
  explicit Sequential(const std::vector<ModulePtr>& layers = {});
  Tensor forward(const Tensor& x) override { return run_layers(layers_, x); }

  void append(ModulePtr layer);

 private:
  friend class LayerRun;

  std::vector<Child> layers_;
};

/// Holds modules under the names 0, 1, 2, ... for its parent to call.
///
///     nn::ChildOf<nn::ModuleList> blocks_ = add_module("blocks", nn::module_list());
///     for (nn::ChildOf<Block> block : *blocks_) x = block(x, mask);
class ModuleList : public Module {
 public:
  explicit ModuleList(const std::vector<ModulePtr>& modules = {});

  void append(ModulePtr module);
  int64_t size() const { return std::ssize(modules_); }
  /// A negative index counts from the end.
  const Child& operator[](int64_t index) const;
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

 private:
  std::vector<Child> modules_;
};

/// The same under names of your choice. `children()` lists them in order.
class ModuleDict : public Module {
 public:
  explicit ModuleDict(const Named<ModulePtr>& modules = {});

  void insert(const std::string& name, ModulePtr module) { add_module(name, std::move(module)); }
  bool contains(const std::string& name) const;
  const Child& operator[](const std::string& name) const;
};

std::shared_ptr<Sequential> sequential(const std::vector<ModulePtr>& layers);
std::shared_ptr<ModuleList> module_list(const std::vector<ModulePtr>& modules = {});
std::shared_ptr<ModuleDict> module_dict(const Named<ModulePtr>& modules = {});

}  // namespace stretto::nn

#pragma GCC visibility pop
