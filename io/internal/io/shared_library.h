#pragma once

#include <dlfcn.h>

#include <string>

#include "core/check.h"

namespace stretto::data {

/// A library that is loaded at first use, so that a standalone folder need not hold it.
class SharedLibrary {
 public:
  /// `directory` is where the build found it. If it is missing, a UsageError names `package`.
  SharedLibrary(const std::string& name, const std::string& directory, const char* package)
      : name_(name), handle_(dlopen(name.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) handle_ = dlopen((directory + "/" + name).c_str(), RTLD_LAZY);
    if (handle_ == nullptr)
      fail<UsageError>("{} cannot be loaded ({}); install {}", name, dlerror(), package);
  }

  template <class Function>
  void find(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(dlsym(handle_, name));
    require<UsageError>(function != nullptr, "{} is too old: it has no {}", name_, name);
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace stretto::data
