#pragma once

#include <cstdint>
#include <optional>

#include "core/memory/storage.h"
#include "stretto/core/tensor.h"

namespace stretto {

/// Gives a storage its memory only while that is needed, as for a parameter that is sharded.
class Pager {
 public:
  virtual ~Pager() = default;

  /// Called whenever the address of the elements is taken. That address lasts for the PagingScope;
  /// outside one, until the next storage but one is paged in.
  virtual void touch(const std::shared_ptr<Storage>& storage, bool writes) = 0;
  /// `set_data` has given `x` other memory in place of this storage.
  virtual void follow(const Tensor& x) = 0;
  /// A view of the storage in 16 bits, which is paged too; undefined if there is none like that.
  virtual Tensor narrow_copy(const Tensor& x, DType dtype, std::optional<Layout> layout) = 0;
};

inline bool is_paged(const Tensor& x) { return x.storage()->pager != nullptr; }

/// One operation, or its gradient. Nothing that it touches is paged out before it ends.
class PagingScope {
 public:
  PagingScope() : is_outermost_(current_number == 0) {
    if (is_outermost_) current_number = ++last_number;
  }
  PagingScope(const PagingScope&) = delete;
  PagingScope& operator=(const PagingScope&) = delete;
  ~PagingScope() {
    if (is_outermost_) current_number = 0;
  }

  /// The calling thread's outermost one, or 0.
  static uint64_t current() { return current_number; }

 private:
  static inline thread_local uint64_t current_number = 0;
  static inline thread_local uint64_t last_number = 0;

  bool is_outermost_;
};

}  // namespace stretto
