#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <shared_mutex>
#include <span>
#include <utility>

#include "stretto/core/tensor.h"

namespace stretto {

/// The tensors of a model that only predicts, with the forms that kernels have packed them into.
/// Any number of threads may use one.
class FixedWeights {
 public:
  /// The calling thread's kernels may pack these until the end of the scope.
  class Scope {
   public:
    explicit Scope(FixedWeights* weights) : outer_(std::exchange(active, weights)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { active = outer_; }

   private:
    FixedWeights* outer_;
  };

  explicit FixedWeights(const Tensors& tensors);

  /// Whether each is undefined, or a float32 view of the active weights.
  static bool hold(std::span<const Tensor> tensors);

  /// What `pack` made of these tensors, or makes now. `form` tells apart the ways to pack the
  /// first.
  Tensor packed(std::span<const Tensor> tensors, int64_t form, const std::function<Tensor()>& pack);

  inline static thread_local FixedWeights* active = nullptr;

 private:
  struct Entry {
    uint64_t versions;
    Tensor packed;
  };

  Tensors tensors_;  // So that no other storage takes the address of one of theirs.
  std::set<const Storage*> storages_;
  std::shared_mutex mutex_;
  std::map<std::vector<int64_t>, Entry> entries_;
};

}  // namespace stretto
