#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace stretto {
class Deferral;
}  // namespace stretto

#pragma GCC visibility push(default)

namespace stretto {
namespace detail {

/// What one compiled function has warned of, so that it does so once.
class CompileWarnings;
std::shared_ptr<CompileWarnings> new_compile_warnings();

/// The scope of one call of a compiled function, at whose end the operations run. Within another,
/// it does nothing. Hold it by value: std::optional and smart pointers let no destructor throw.
class CompiledCall {
 public:
  /// With null it never warns.
  explicit CompiledCall(CompileWarnings* warnings, bool is_enabled = true);
  CompiledCall(const CompiledCall&) = delete;
  CompiledCall& operator=(const CompiledCall&) = delete;
  /// Throws what the operations throw, unless the function has already thrown.
  ~CompiledCall() noexcept(false);

 private:
  std::unique_ptr<Deferral> deferral_;
  int exceptions_;
};

template <class Function>
class Compiled {
 public:
  explicit Compiled(Function function) : function_(std::move(function)) {}

  template <class... Arguments>
  std::invoke_result_t<Function&, Arguments...> operator()(Arguments&&... arguments) const {
    const CompiledCall call(warnings_.get());
    return function_(std::forward<Arguments>(arguments)...);
  }

 private:
  mutable Function function_;  // As in a std::function.
  std::shared_ptr<CompileWarnings> warnings_ = new_compile_warnings();
};

}  // namespace detail

/// A function with the same arguments and results, whose elementwise operations and reductions are
/// fused, in the forward and in the backward pass.
///
///     const auto rms_norm = compile([](const Tensor& x, const Tensor& weight) {
///       return x * (x.square().mean(-1, true) + 1e-6).rsqrt() * weight;
///     });
///
/// Each call runs `function` once, to trace it, so it may depend on shapes, modes and any other
/// variable. Where it reads a tensor's values or changes one in place, the operations so far run
/// first, and a warning says so once.
template <class Function>
detail::Compiled<Function> compile(Function function) {
  return detail::Compiled<Function>(std::move(function));
}

}  // namespace stretto

#pragma GCC visibility pop
