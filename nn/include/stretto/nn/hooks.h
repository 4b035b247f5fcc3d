#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/program/compile.h"

#pragma GCC visibility push(default)

// A hook gets the tensors among a call's arguments or results, in order, and replaces one by
// assigning to it. Tensors are found inside a Batch, a vector, array, map, optional, pair or tuple,
// and any struct that lists its members:
//
//     struct Gaussian {
//       Tensor mean, log_variance;
//       auto tensors() { return std::tie(mean, log_variance); }
//     };
namespace stretto::nn {

class Module;

using ForwardPreHook = std::function<void(Module& module, std::span<Tensor> inputs)>;
using ForwardHook =
    std::function<void(Module& module, std::span<const Tensor> inputs, std::span<Tensor> outputs)>;

namespace detail {

struct Hook {
  ForwardPreHook before{};
  ForwardHook after{};
  bool is_removed = false;
};

}  // namespace detail

/// Removes a hook. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  /// It may be called twice, from within the hook, or after the module has gone.
  void remove() const;

 private:
  friend class Module;

  std::weak_ptr<detail::Hook> hook_;
};

namespace detail {

/// The scope of one call of a module. The profiler attributes the kernels within it to that module.
class Call {
 public:
  explicit Call(Module& module);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() noexcept(false);  // A compiled module's operations run then.

  void run_pre_hooks(const std::vector<Tensor*>& inputs);
  void run_hooks(const std::vector<Tensor*>& outputs);

 private:
  Module& module_;
  const void* outer_module_;
  std::vector<Tensor> inputs_;
  stretto::detail::CompiledCall compiled_;
};

}  // namespace detail
}  // namespace stretto::nn

#pragma GCC visibility pop

// How a call finds its tensors.
namespace stretto::nn::detail {

template <class T>
concept ListsTensors = requires(T& value) { std::tuple_size<decltype(value.tensors())>::value; };

template <class T>
constexpr bool holds_tensors =
    std::is_same_v<T, Tensor> || std::is_same_v<T, Batch> || ListsTensors<T>;
template <class T>
constexpr bool holds_tensors<std::optional<T>> = holds_tensors<T>;
template <class T>
constexpr bool holds_tensors<std::vector<T>> = holds_tensors<T>;
template <class T, size_t size>
constexpr bool holds_tensors<std::array<T, size>> = holds_tensors<T>;
template <class Key, class T>
constexpr bool holds_tensors<std::map<Key, T>> = holds_tensors<T>;
template <class... Ts>
constexpr bool holds_tensors<std::tuple<Ts...>> = (holds_tensors<Ts> || ...);  // NOLINT(misc-*)
template <class A, class B>
constexpr bool holds_tensors<std::pair<A, B>> = holds_tensors<std::tuple<A, B>>;

template <class T>
void find_tensors(T& value, std::vector<Tensor*>& found) {
  [[maybe_unused]] const auto find_in = [&](auto&... parts) { (find_tensors(parts, found), ...); };
  if constexpr (!holds_tensors<T>) {
    return;
  } else if constexpr (std::is_same_v<T, Tensor>) {
    found.push_back(&value);
  } else if constexpr (std::is_same_v<T, Batch>) {
    find_in(value.inputs, value.targets, value.extras);
  } else if constexpr (ListsTensors<T>) {
    std::apply(find_in, value.tensors());
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(find_in, value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) find_in(*value);
  } else {
    for (auto& part : value) find_in(part);
  }
}

template <class... Values>
std::vector<Tensor*> tensors_in(Values&... values) {
  std::vector<Tensor*> found;
  (find_tensors(values, found), ...);
  return found;
}

/// Whether `Function` accepts a constant as its argument number `which`.
template <size_t which, class Function, class... Arguments, size_t... index>
constexpr bool only_reads(std::index_sequence<index...> /*all*/) {
  return std::is_invocable_v<
      const Function&,
      std::conditional_t<index == which, const std::remove_cvref_t<Arguments>&, Arguments>...>;
}

template <class Function, size_t... index, class... Arguments>
auto call_with_hooks(Call& call, const Function& function, std::index_sequence<index...> /*all*/,
                     Arguments&&... arguments) {
  // Hooks get copies, so that the caller's variables keep their tensors. An argument that the
  // function writes to, such as a cache, stays a reference.
  std::tuple<std::conditional_t<holds_tensors<std::remove_cvref_t<Arguments>> &&
                                    only_reads<index, Function, Arguments...>(
                                        std::index_sequence_for<Arguments...>()),
                                std::remove_cvref_t<Arguments>, Arguments&&>...>
  inputs(std::forward<Arguments>(arguments)...);
  call.run_pre_hooks(tensors_in(std::get<index>(inputs)...));
  if constexpr (std::is_void_v<std::invoke_result_t<const Function&, Arguments...>>) {
    std::apply(function, std::move(inputs));
    call.run_hooks({});
  } else {
    auto outputs = std::apply(function, std::move(inputs));
    call.run_hooks(tensors_in(outputs));
    return outputs;
  }
}

}  // namespace stretto::nn::detail
