#pragma once

// All that a file with a kernel or an operation of your own needs.
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stretto/autograd/ops.h"
#include "stretto/core/error.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/core/kernels/batch_norm.h"
#include "stretto/core/kernels/batching.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/fused.h"
#include "stretto/core/kernels/indexing.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/optimizer.h"
#include "stretto/core/kernels/ordering.h"
#include "stretto/core/kernels/planes.h"
#include "stretto/core/kernels/random.h"
#include "stretto/core/kernels/recurrence.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/core/kernels/spatial.h"
#include "stretto/core/version.h"
#include "stretto/kernels/op_case.h"
#include "stretto/runtime/launch.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

/// Custom kernels and cases, which are in force in the whole process for as long as it lives. Make
/// and destroy it while no other thread launches kernels.
class Plugin {
 public:
  /// For kernels that are linked in. `define` adds them.
  [[nodiscard]] explicit Plugin(void (*define)(Plugin&));
  /// Loads a shared object in which STRETTO_PLUGIN names such a function. One that was built for
  /// another version is refused before any of its code runs.
  [[nodiscard]] explicit Plugin(const std::filesystem::path& file);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  /// It gets the calls that it claims, ahead of Stretto's own and of those that were added before.
  /// No fused kernel passes it by. `Kernel` is one of those in core/kernels, or a struct of your
  /// own. In a build without that back end, this only warns.
  template <class Kernel>
  void add(DeviceType device, Implementation<Kernel> implementation) {
    const std::string name = implementation.name;
    if (Table* table = table_for(device, name, implementation.run != nullptr)) {
      table->add(std::move(implementation));
      added_.push_back({table, name, Kernel::name});
    }
  }

  /// For `check_plugins` and `bench ops`: a call of a new operation, or one with the shapes that a
  /// kernel claims.
  void add_case(OpCase op);

 private:
  struct Added {
    Table* table;
    std::string name;
    std::string kernel;
  };

  Plugin() = default;
  static Table* table_for(DeviceType device, const std::string& name, bool can_run);

  std::vector<Added> added_;
};

/// Calls `work`, whose launches then go to Stretto's own kernels. A custom one can so hand on a
/// part of its call, which would otherwise come back to it.
void with_builtin_kernels(const std::function<void()>& work);

}  // namespace stretto::kernels

#pragma GCC visibility pop

/// Makes the function `void define(Plugin&)` an entry of a shared object, and stamps the file with
/// the versions of these headers. It goes outside any unnamed namespace, and does no harm in a
/// program.
#define STRETTO_PLUGIN(define)                                                         \
  extern "C" [[gnu::visibility("default")]] void stretto_plugin_##define(              \
      ::stretto::kernels::Plugin& plugin) {                                            \
    define(plugin);                                                                    \
  }                                                                                    \
  extern "C" [[gnu::visibility("default")]] const char* const stretto_stamp_##define = \
      "\1stretto plug-in " STRETTO_VERSION " " STRETTO_KERNELS_VERSION                 \
      " " STRETTO_STANDARD_LIBRARY " " #define

#if defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI && !defined(_GLIBCXX_DEBUG)
#define STRETTO_STANDARD_LIBRARY "libstdc++"
#elif defined(_GLIBCXX_DEBUG)
#define STRETTO_STANDARD_LIBRARY "libstdc++-in-debug-mode"
#elif defined(__GLIBCXX__)
#define STRETTO_STANDARD_LIBRARY "libstdc++-with-the-old-ABI"
#else
#define STRETTO_STANDARD_LIBRARY "libc++"
#endif
