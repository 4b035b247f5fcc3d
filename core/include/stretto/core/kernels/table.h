#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "stretto/core/device.h"

#pragma GCC visibility push(default)

/// The contract between operations and back ends, versioned apart from the rest of the library
/// by STRETTO_KERNELS_VERSION.
///
/// A kernel is a struct of arguments with a static `name`, in which Stretto never has a dot.
/// Operations have already checked shapes, types and devices, and have allocated the results.
/// Unless a kernel says otherwise, its tensors may have any strides, and an undefined tensor means
/// "not wanted". A kernel never waits for its device, and values that change from step to step
/// reach it in tensors.
namespace stretto::kernels {

template <class Kernel>
struct Implementation {
  std::string name{};
  /// Whether `run` handles these arguments, judged by shapes, strides and types. Empty means
  /// always.
  std::function<bool(const Kernel&)> claims{};
  std::function<void(const Kernel&, Stream)> run{};
};

/// What has become of a custom implementation. A Graph's launches count once, as it is captured.
struct Usage {
  std::string name{};
  std::string kernel{};
  int64_t chosen = 0;
  int64_t launches = 0;  ///< Of its kernel since it was added, by any implementation.
};

/// The implementations that one back end has for each kernel. The last one added that claims a call
/// gets it. Add and remove them while no other thread launches kernels.
class Table {
 public:
  template <class Kernel>
  void add(Implementation<Kernel> implementation) {
    add(slot<Kernel>(), {std::move(implementation.name), Kernel::name,
                         [claims = std::move(implementation.claims)](const void* kernel) {
                           return !claims || claims(*static_cast<const Kernel*>(kernel));
                         },
                         [run = std::move(implementation.run)](const void* kernel, Stream stream) {
                           run(*static_cast<const Kernel*>(kernel), stream);
                         }});
  }

  /// What is added from now on is *custom*. A back end calls this once it has added its own.
  void seal() { is_sealed_ = true; }
  /// Removes the custom implementations called `name`: of `kernel`, or else of every kernel.
  void remove(std::string_view name, std::string_view kernel = {});

  bool has_custom() const { return custom_count_ > 0; }
  std::vector<Usage> custom_usage() const;
  /// Whether a custom implementation would run.
  template <class Kernel>
  bool goes_to_custom(const Kernel& kernel) const {
    const Entry* entry = find(slot<Kernel>(), &kernel);
    return entry != nullptr && entry->custom != nullptr;
  }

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
  struct Custom;
  struct Entry {
    std::string name;
    std::string kernel;
    std::function<bool(const void*)> claims;
    std::function<void(const void*, Stream)> run;
    std::shared_ptr<Custom> custom{};
  };

  // Slots go by name, not by type identity, so that they agree across shared libraries. A second
  // struct of one name is a UsageError.
  static size_t slot_named(std::string_view name, std::string_view type, size_t bytes);
  template <class Kernel>
  static size_t slot() {
    static const size_t index = slot_named(Kernel::name, typeid(Kernel).name(), sizeof(Kernel));
    return index;
  }

  void add(size_t slot, Entry entry);
  /// With `passed`, among those that were added before it.
  const Entry* find(size_t slot, const void* kernel, const Entry* passed = nullptr) const;
  void run(size_t slot, std::string_view name, const void* kernel, Stream stream) const;

  std::vector<std::vector<Entry>> entries_;
  bool is_sealed_ = false;
  size_t custom_count_ = 0;
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
