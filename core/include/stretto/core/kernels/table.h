#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stretto/core/device.h"

/// The contract between operations and back ends, versioned apart from the rest of the library.
///
/// A kernel is a struct of arguments with a static `name`. Operations have already checked shapes,
/// types and devices, and have allocated the results. Unless a kernel says otherwise, its tensors
/// may have any strides, and an undefined tensor means "not wanted". A kernel never waits for its
/// device, and values that change from step to step reach it in tensors.
namespace stretto::kernels {

inline constexpr int interface_version = 1;

template <class Kernel>
struct Implementation {
  std::string name{};
  /// Whether `run` handles these arguments, judged by shapes, strides and types. Empty means
  /// always.
  std::function<bool(const Kernel&)> claims{};
  std::function<void(const Kernel&, Stream)> run{};
};

/// The implementations that one back end has for each kernel. The last one added that claims a call
/// gets it. Add them before other threads launch kernels.
class Table {
 public:
  template <class Kernel>
  void add(Implementation<Kernel> implementation) {
    add(slot<Kernel>(), {std::move(implementation.name),
                         [claims = std::move(implementation.claims)](const void* kernel) {
                           return !claims || claims(*static_cast<const Kernel*>(kernel));
                         },
                         [run = std::move(implementation.run)](const void* kernel, Stream stream) {
                           run(*static_cast<const Kernel*>(kernel), stream);
                         }});
  }

  /// Removes every implementation called `name`.
  void remove(std::string_view name);

  /// The kernels that have an implementation, sorted.
  std::vector<std::string> kernel_names() const;

  /// The name of the implementation that would run; empty if none claims the call.
  template <class Kernel>
  std::string_view chosen(const Kernel& kernel) const {
    const Entry* entry = find(slot<Kernel>(), &kernel);
    return entry != nullptr ? std::string_view(entry->name) : std::string_view();
  }

  /// Throws if no implementation claims the call: nothing falls back to another device.
  template <class Kernel>
  void run(const Kernel& kernel, Stream stream) const {
    run(slot<Kernel>(), Kernel::name, &kernel, stream);
  }

 private:
  struct Entry {
    std::string name;
    std::function<bool(const void*)> claims;
    std::function<void(const void*, Stream)> run;
  };

  // Slots go by name, not by type identity, so that they agree across shared libraries.
  static size_t slot_named(std::string_view name);
  template <class Kernel>
  static size_t slot() {
    static const size_t index = slot_named(Kernel::name);
    return index;
  }

  void add(size_t slot, Entry entry);
  const Entry* find(size_t slot, const void* kernel) const;
  void run(size_t slot, std::string_view name, const void* kernel, Stream stream) const;

  std::vector<std::vector<Entry>> entries_;
};

}  // namespace stretto::kernels
